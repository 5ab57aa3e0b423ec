// Package webhook checks the signature of a touba-webhook-v1 request.
//
// The sender computes an HMAC-SHA256 over the scheme's name, a timestamp, the
// event's ID, the method, the path with its query, and the body. A captured
// request therefore cannot be changed or sent to another route, and it expires.
// Until it does, the inbox recognises it as a duplicate by its ID.
package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// tolerance is how far the sender's clock may differ from ours. It is also how long a captured request stays valid.
const tolerance = 5 * time.Minute

// isID reports whether a text is a valid event ID. A line break is not allowed, because
// the signed fields are separated by line breaks and could otherwise be split in two ways.
func isID(id string) bool {
	return id != "" && len(id) <= 200 && !strings.ContainsFunc(id, func(r rune) bool { return r < '!' || r > '~' })
}

// Verify returns the event's ID if the request's signature is correct and its timestamp is recent.
func Verify(r *http.Request, body, key []byte, now time.Time) (id string, err error) {
	var values [3]string
	for i, name := range []string{"x-touba-event-id", "x-touba-timestamp", "x-touba-signature"} {
		given := r.Header.Values(name)
		if len(given) != 1 {
			return "", fmt.Errorf("the request needs exactly one header %s", name)
		}
		values[i] = given[0]
	}
	id, timestamp := values[0], values[1]
	digits, versioned := strings.CutPrefix(values[2], "v1=")
	signature, hexErr := hex.DecodeString(digits)
	seconds, timeErr := strconv.ParseInt(timestamp, 10, 64)

	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "touba-webhook-v1\n%s\n%s\n%s\n%s\n%s", timestamp, id, r.Method, r.URL.RequestURI(), body)
	switch {
	case !isID(id):
		return "", errors.New("x-touba-event-id is not 1 to 200 visible ASCII characters")
	case !versioned || hexErr != nil:
		return "", errors.New("x-touba-signature is not v1= and hex digits")
	case !hmac.Equal(signature, mac.Sum(nil)):
		return "", errors.New("the signature does not match")
	case timeErr != nil || seconds <= now.Add(-tolerance).Unix() || seconds >= now.Add(tolerance).Unix():
		return "", errors.New("x-touba-timestamp is not a time in Unix seconds within five minutes of now")
	}
	return id, nil
}
