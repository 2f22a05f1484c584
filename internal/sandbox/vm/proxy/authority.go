package proxy

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"slices"
	"sync"
	"time"
)

// maxLeaves bounds the certificates that are kept for reuse.
const maxLeaves = 256

// An authority is a CA whose key is only ever in memory.
type authority struct {
	cert         *x509.Certificate
	key, leafKey *ecdsa.PrivateKey
	rsaKey       func() (*rsa.PrivateKey, error) // slow to make, and seldom needed

	mu     sync.Mutex
	leaves map[subject]tls.Certificate
}

type subject struct {
	name string
	key  crypto.Signer
}

func newAuthority() (*authority, error) {
	a := &authority{leaves: map[subject]tls.Certificate{}}
	a.rsaKey = sync.OnceValues(func() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 2048) })
	var err error
	for _, key := range []**ecdsa.PrivateKey{&a.key, &a.leafKey} {
		if *key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
			return nil, err
		}
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Cordon run " + rand.Text()[:8]},
		NotBefore: now.Add(-time.Hour), NotAfter: now.AddDate(1, 0, 0),
		KeyUsage: x509.KeyUsageCertSign,
		IsCA:     true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, a.key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	a.cert, err = x509.ParseCertificate(der)
	return a, err
}

func (a *authority) pem() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.cert.Raw})
}

// config returns the settings of a server of one name, for a client. Old
// versions and weak suites cost nothing here: this TLS crosses no network, and
// hides nothing from the guest.
func (a *authority) config(name string, hello *tls.ClientHelloInfo) (*tls.Config, error) {
	config := &tls.Config{
		// HTTP/1.1 comes first, since it carries all that a service might need:
		// upgrades, and the case of headers.
		MinVersion: tls.VersionTLS10, NextProtos: []string{"http/1.1", "h2", "http/1.0"},
		SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
	}
	leaf, err := a.issue(subject{name, a.leafKey})
	if err != nil {
		return nil, err
	}
	if len(hello.SignatureSchemes) == 0 || hello.SupportsCertificate(&leaf) != nil {
		key, err := a.rsaKey()
		if err != nil {
			return nil, err
		}
		if leaf, err = a.issue(subject{name, key}); err != nil {
			return nil, err
		}
		config.CipherSuites = rsaSuites(hello)
	}
	config.Certificates = []tls.Certificate{leaf}
	return config, nil
}

func rsaSuites(hello *tls.ClientHelloInfo) []uint16 {
	unsigned := []uint16{
		tls.TLS_RSA_WITH_AES_128_GCM_SHA256, tls.TLS_RSA_WITH_AES_256_GCM_SHA384,
		tls.TLS_RSA_WITH_AES_128_CBC_SHA, tls.TLS_RSA_WITH_AES_256_CBC_SHA,
	}
	if len(hello.SignatureSchemes) == 0 && slices.Contains(hello.SupportedVersions, tls.VersionTLS12) {
		return unsigned // BusyBox's wget names no signature scheme, though TLS 1.2 needs one
	}
	return append(unsigned,
		tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
		tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
		tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA, tls.TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA)
}

func (a *authority) issue(s subject) (tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if leaf, ok := a.leaves[s]; ok {
		return leaf, nil
	}
	usage := x509.KeyUsageDigitalSignature
	if _, decrypts := s.key.(crypto.Decrypter); decrypts {
		usage |= x509.KeyUsageKeyEncipherment
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"Cordon"}},
		DNSNames:  []string{s.name},
		NotBefore: a.cert.NotBefore, NotAfter: a.cert.NotAfter,
		KeyUsage: usage, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}, a.cert, s.key.Public(), a.key)
	if err != nil {
		return tls.Certificate{}, err
	}
	if len(a.leaves) == maxLeaves {
		clear(a.leaves)
	}
	a.leaves[s] = tls.Certificate{Certificate: [][]byte{der}, PrivateKey: s.key}
	return a.leaves[s], nil
}
