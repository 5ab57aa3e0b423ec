package signature

import (
	"context"
	"crypto"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"time"

	common "github.com/sigstore/protobuf-specs/gen/pb-go/common/v1"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/sign"
	"github.com/sigstore/sigstore-go/pkg/verify"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	algorithms "github.com/sigstore/sigstore/pkg/signature"

	"touba/internal/files"
)

// GenerateKey returns a new ECDSA P-256 key pair as PEM.
func GenerateKey() (private, public []byte, err error) {
	return cryptoutils.GeneratePEMEncodedECDSAKeyPair(elliptic.P256(), nil)
}

// keyBlock returns the one PEM block of a kind. OpenSSL may write parameters before it.
func keyBlock(text []byte, kind string) ([]byte, error) {
	var found [][]byte
	other := "no PEM key"
	rest, _ := files.Text(text) // What is not text holds no PEM block.
	for {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			break
		}
		if strings.HasSuffix(block.Type, kind) {
			found = append(found, pem.EncodeToMemory(block))
		} else {
			other = "a PEM block of the type " + block.Type
		}
	}
	switch len(found) {
	case 0:
		return nil, fmt.Errorf("it holds %s, where a %s is expected", other, strings.ToLower(kind))
	case 1:
		return found[0], nil
	}
	return nil, fmt.Errorf("it holds %d keys, where one is expected", len(found))
}

// A PublicKey checks signatures.
type PublicKey struct {
	key       crypto.PublicKey
	algorithm algorithms.AlgorithmDetails
	digest    [32]byte
}

// ParsePublicKey reads an ECDSA, Ed25519 or RSA key.
func ParsePublicKey(text []byte) (*PublicKey, error) {
	block, err := keyBlock(text, "PUBLIC KEY")
	if err != nil {
		return nil, err
	}
	key, err := cryptoutils.UnmarshalPEMToPublicKey(block)
	if err != nil {
		return nil, err
	}
	return newPublicKey(key)
}

func newPublicKey(key crypto.PublicKey) (*PublicKey, error) {
	algorithm, err := algorithms.GetDefaultAlgorithmDetails(key)
	if err != nil {
		return nil, fmt.Errorf("it is neither an ECDSA or Ed25519 key nor an RSA key of 2048, 3072 or 4096 bits: %w", err)
	}
	der, err := x509.MarshalPKIXPublicKey(key)
	return &PublicKey{key, algorithm, sha256.Sum256(der)}, err
}

// String names the key by the digest of its DER form.
func (k *PublicKey) String() string { return fmt.Sprintf("the key sha256:%x", k.digest) }

// Verify checks that the key signed the subject. The key hint in the bundle is ignored, because whoever made the bundle
// chose it.
func (k *PublicKey) Verify(bundle []byte, s Subject) error {
	signed, err := parse(bundle)
	if err != nil {
		return err
	}
	verifier, err := algorithms.LoadVerifierFromAlgorithmDetails(k.key, k.algorithm)
	if err != nil {
		return err
	}
	trusted := root.NewTrustedPublicKeyMaterial(func(string) (root.TimeConstrainedVerifier, error) {
		return root.NewExpiringKey(verifier, time.Time{}, time.Time{}), nil
	})
	return s.verify(signed, trusted, verify.WithKey(), verify.WithNoObserverTimestamps())
}

// A PrivateKey signs.
type PrivateKey struct {
	*PublicKey
	signer crypto.Signer
}

// ParsePrivateKey reads a key, which may be encrypted with the password.
func ParsePrivateKey(text []byte, password string) (*PrivateKey, error) {
	block, err := keyBlock(text, "PRIVATE KEY")
	if err != nil {
		return nil, err
	}
	key, err := cryptoutils.UnmarshalPEMToPrivateKey(block, func(bool) ([]byte, error) { return []byte(password), nil })
	if err != nil {
		return nil, err
	}
	signer, signs := key.(crypto.Signer)
	if !signs {
		return nil, errors.New("it is not a signing key")
	}
	public, err := newPublicKey(signer.Public())
	return &PrivateKey{public, signer}, err
}

// Sign returns a bundle. It uses no network.
func (k *PrivateKey) Sign(s Subject) ([]byte, error) { return s.sign(keypair{k}, sign.BundleOptions{}) }

// keypair adapts a key to the interface that sigstore-go signs with.
type keypair struct{ *PrivateKey }

func (k keypair) GetHashAlgorithm() common.HashAlgorithm { return k.algorithm.GetProtoHashType() }

func (k keypair) GetSigningAlgorithm() common.PublicKeyDetails {
	return k.algorithm.GetSignatureAlgorithm()
}

func (k keypair) GetHint() []byte { return base64.StdEncoding.AppendEncode(nil, k.digest[:]) }

func (k keypair) GetKeyAlgorithm() string {
	return map[algorithms.PublicKeyType]string{algorithms.ECDSA: "ECDSA", algorithms.RSA: "RSA", algorithms.ED25519: "ED25519"}[k.algorithm.GetKeyType()]
}

func (k keypair) GetPublicKey() crypto.PublicKey { return k.key }

func (k keypair) GetPublicKeyPem() (string, error) {
	text, err := cryptoutils.MarshalPublicKeyToPEM(k.key)
	return string(text), err
}

func (k keypair) SignData(_ context.Context, data []byte) (signature, signed []byte, err error) {
	hash := k.algorithm.GetHashType()
	// Ed25519 has no separate hash, and signs the whole message.
	if hash != 0 {
		h := hash.New()
		h.Write(data)
		data = h.Sum(nil)
	}
	signature, err = k.signer.Sign(rand.Reader, data, hash)
	return signature, data, err
}
