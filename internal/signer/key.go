package signer

import (
	"crypto/x509"
	"errors"

	"golang.org/x/crypto/ssh"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/text"
)

const maxKey = 64 << 10

// ReadKey reads a private key as ssh-keygen writes it. It calls passphrase only if the key has one.
func ReadKey(path string, passphrase func() ([]byte, error)) (ssh.Signer, error) {
	data, err := text.ReadFile(path, maxKey)
	if err != nil {
		return nil, fault.Invalid("%w", err)
	}
	key, err := ssh.ParsePrivateKey(data)
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		var phrase []byte
		if phrase, err = passphrase(); err != nil {
			return nil, err
		}
		key, err = ssh.ParsePrivateKeyWithPassphrase(data, phrase)
	}
	switch {
	case errors.Is(err, x509.IncorrectPasswordError):
		return nil, fault.Invalid("%s: the passphrase is wrong", path)
	case err != nil:
		return nil, fault.Invalid("%s is not a private key that Cordon can read (%w); for one in an agent or a security key, "+
			"use: printf %%s IDENTITY | ssh-keygen -Y sign -n %s -f KEY > BUNDLE%s", path, err, Namespace, Suffix)
	}
	return key, nil
}
