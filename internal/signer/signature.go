// Package signer makes and checks SSH signatures of a contract's identity, and
// reads OpenSSH's list of allowed signers.
package signer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/text"
)

const (
	// Namespace keeps a signature that was made for git or for a file from passing as a bundle's.
	Namespace = "cordon"
	// Suffix follows a bundle's path in that of its signature.
	Suffix = ".sig"

	maxSignature = 16 << 10
)

// A Signature is one that has been verified. Nil is that of an unsigned bundle.
type Signature struct {
	identity digest.Digest
	key      string
	armored  []byte
}

// Signer returns the fingerprint of the key that signed identity, as ssh-keygen -l writes it, or "" if s did not.
func (s *Signature) Signer(identity digest.Digest) string {
	if s == nil || s.identity != identity {
		return ""
	}
	return s.key
}

// Armored returns the content of the signature's file.
func (s *Signature) Armored() []byte {
	if s == nil {
		return nil
	}
	return s.armored
}

// Sign signs the text of identity, with no line break after it.
func Sign(identity digest.Digest, key ssh.Signer) (*Signature, error) {
	if err := checkKey(key.PublicKey()); err != nil {
		return nil, fault.Invalid("%w", err)
	}
	sig, err := sshsig.Sign(strings.NewReader(string(identity)), key, sshsig.HashSHA512, Namespace)
	if err != nil {
		return nil, err
	}
	return Verify(identity, sshsig.Armor(sig))
}

// Verify refuses anything but a signature of identity. It says nothing of whose key that is.
func Verify(identity digest.Digest, armored []byte) (*Signature, error) {
	sig, err := sshsig.Unarmor(armored)
	if err != nil || strings.Count(string(armored), "-----BEGIN") > 1 {
		return nil, fault.Refused("it is not one whole SSH signature")
	}
	if sig.Namespace != Namespace {
		return nil, fault.Refused("its namespace is %.40q, and must be %q", sig.Namespace, Namespace)
	}
	if err := checkKey(sig.PublicKey); err != nil {
		return nil, fault.Refused("%w", err)
	}
	for _, end := range []string{"", "\n", "\r\n"} { // as echo hands it to ssh-keygen
		if sshsig.Verify(strings.NewReader(string(identity)+end), sig, sig.PublicKey, sig.HashAlgorithm, Namespace) == nil {
			return &Signature{identity, ssh.FingerprintSHA256(sig.PublicKey), sshsig.Armor(sig)}, nil
		}
	}
	return nil, fault.Refused("it is not a signature of this bundle's identity (%s): one of the two has changed", identity.Short())
}

// Beside verifies the signature beside the bundle at path. It is nil only if there is no such file.
func Beside(path string, identity digest.Digest) (*Signature, error) {
	path += Suffix
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	armored, err := text.ReadRegular(path, maxSignature)
	if err != nil {
		return nil, fault.Refused("cannot read the signature: %w", err)
	}
	sig, err := Verify(identity, armored)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; get both files again, or if the bundle is yours, use cordon sign", path, err)
	}
	return sig, nil
}

// checkKey refuses a certificate, whose limits nothing here would keep, and DSA, which OpenSSH has dropped.
func checkKey(key ssh.PublicKey) error {
	if _, isCertificate := key.(*ssh.Certificate); isCertificate || key.Type() == "ssh-dss" {
		return fmt.Errorf("a key of type %s is not supported: use a plain Ed25519, ECDSA or RSA key", key.Type())
	}
	return nil
}
