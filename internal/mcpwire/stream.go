package mcpwire

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A Stream is a connection that carries one message per line.
type Stream struct {
	in    *bufio.Reader
	limit int

	writing sync.Mutex
	out     io.Writer
	close   func()
}

// NewStream reads lines of at most limit bytes. Closing the stream calls end, which should end any read.
func NewStream(in io.Reader, out io.Writer, limit int, end func()) *Stream {
	return &Stream{in: bufio.NewReaderSize(in, 64<<10), limit: limit, out: out, close: sync.OnceFunc(end)}
}

// Read returns the next message. After a [*Refusal], reading can continue with the next line.
func (s *Stream) Read(context.Context) (jsonrpc.Message, error) {
	for {
		line, err := s.line()
		if len(bytes.TrimSpace(line)) > 0 {
			message, refusal := Parse(line)
			if refusal != nil {
				return nil, refusal
			}
			return message, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

// line reads one line. It buffers no more than the limit, however long the line is.
func (s *Stream) line() (line []byte, err error) {
	for length := 0; ; {
		part, err := s.in.ReadSlice('\n')
		length += len(part)
		if length <= s.limit {
			line = append(line, part...)
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
		case length > s.limit:
			return nil, TooLarge(s.limit)
		default:
			return line, err
		}
	}
}

// Write sends a message. It is safe for concurrent use.
func (s *Stream) Write(_ context.Context, message jsonrpc.Message) error {
	data, err := jsonrpc.EncodeMessage(message)
	if err != nil {
		return err
	}
	return s.WriteLine(data)
}

// WriteLine sends a message that is already encoded.
func (s *Stream) WriteLine(data []byte) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	_, err := s.out.Write(append(data, '\n'))
	return err
}

// Close ends the stream.
func (s *Stream) Close() error {
	s.close()
	return nil
}

// SessionID is empty, since a stream has one session.
func (*Stream) SessionID() string { return "" }

// Transport hands a connection that is already open to the SDK.
type Transport struct{ mcp.Connection }

// Connect returns the connection.
func (t Transport) Connect(context.Context) (mcp.Connection, error) { return t.Connection, nil }
