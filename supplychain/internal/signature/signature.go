// Package signature signs the digest of a lock, and checks such a signature. A
// signature is an in-toto statement in a DSSE envelope, in a Sigstore bundle.
// All of the cryptography is sigstore-go's.
package signature

import (
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	intoto "github.com/in-toto/attestation/go/v1"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/sign"
	"github.com/sigstore/sigstore-go/pkg/verify"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"touba/internal/files"
)

// predicateType marks a statement as a lock's signature, so that another signed statement about the same file, such as its
// build provenance, is not accepted as one.
const predicateType = "urn:touba:lock:v1"

// A Subject is the file that is signed.
type Subject struct {
	Name   string
	SHA256 [32]byte
}

// ErrStale is the error for a signature that was made for other contents.
var ErrStale = errors.New("the lock has changed since it was signed")

var errOtherType = errors.New("it is not a statement of the type " + predicateType)

func (s Subject) statement() ([]byte, error) {
	return json.Marshal(map[string]any{
		"_type":         intoto.StatementTypeUri,
		"subject":       []any{map[string]any{"name": s.Name, "digest": map[string]string{"sha256": hex.EncodeToString(s.SHA256[:])}}},
		"predicateType": predicateType,
		"predicate":     map[string]any{},
	}, json.Deterministic(true))
}

func (s Subject) sign(pair sign.Keypair, options sign.BundleOptions) ([]byte, error) {
	statement, err := s.statement()
	if err != nil {
		return nil, err
	}
	signed, err := sign.Bundle(&sign.DSSEData{Data: statement, PayloadType: bundle.IntotoMediaType}, pair, options)
	if err != nil {
		return nil, err
	}
	data, err := protojson.Marshal(signed)
	if err != nil {
		return nil, err
	}
	// protojson varies its white space on purpose, so the output is indented again.
	text := jsontext.Value(data)
	err = text.Indent(jsontext.WithIndent("  "))
	return append(text, '\n'), err
}

func parse(data []byte) (*bundle.Bundle, error) {
	signed := new(bundle.Bundle)
	text, err := files.Text(data)
	if err == nil && !jsontext.Value(text).IsValid() {
		err = errors.New("it is empty, cut off or not JSON")
	}
	if err == nil {
		err = signed.UnmarshalJSON(text)
	}
	if err != nil {
		return nil, fmt.Errorf("it is not a Sigstore bundle: %w", plainError(err))
	}
	return signed, nil
}

// plainError replaces an error of the protobuf library, whose words mean nothing to someone who has a JSON file.
func plainError(err error) error {
	if errors.Is(err, proto.Error) {
		return errors.New("it is not a JSON object with the keys of one")
	}
	return err
}

func (s Subject) verify(signed verify.SignedEntity, trusted root.TrustedMaterial, signer verify.PolicyOption, options ...verify.VerifierOption) error {
	verifier, err := verify.NewVerifier(trusted, options...)
	if err != nil {
		return err
	}
	result, err := verifier.Verify(signed, verify.NewPolicy(verify.WithArtifactDigest("sha256", s.SHA256[:]), signer))
	if err != nil {
		if errors.Is(s.checkStatement(signed), ErrStale) {
			return ErrStale
		}
		return err
	}
	if result.Statement.GetPredicateType() != predicateType {
		return errOtherType
	}
	return nil
}

// CheckSubject checks that data is a bundle with a signature in it, and that its statement is about this subject. It does
// not verify the signature.
func (s Subject) CheckSubject(data []byte) error {
	signed, err := parse(data)
	if err != nil {
		return err
	}
	if signatures := signed.GetDsseEnvelope().GetSignatures(); len(signatures) == 0 || len(signatures[0].GetSig()) == 0 {
		return errors.New("the bundle holds no signature")
	}
	return s.checkStatement(signed)
}

// checkStatement reads a statement that has not been verified. Its result may be used to refuse a signature, but never to
// accept one.
func (s Subject) checkStatement(signed verify.SignedEntity) error {
	content, err := signed.SignatureContent()
	if err != nil || content.EnvelopeContent() == nil {
		return errOtherType
	}
	statement, err := content.EnvelopeContent().Statement()
	if err != nil || statement.GetPredicateType() != predicateType {
		return errOtherType
	}
	if !slices.ContainsFunc(statement.GetSubject(), func(other *intoto.ResourceDescriptor) bool {
		return other.GetDigest()["sha256"] == hex.EncodeToString(s.SHA256[:])
	}) {
		return ErrStale
	}
	return nil
}
