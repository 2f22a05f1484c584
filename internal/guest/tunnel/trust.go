package tunnel

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Where the tools that rebuild a system's bundle look for added roots.
const (
	anchor       = "/usr/local/share/ca-certificates/cordon.crt" // Debian, Alpine
	fedoraAnchor = "/etc/pki/ca-trust/source/anchors/cordon.crt"
)

// bundles are the files in which systems keep their roots. Some are links to others.
var bundles = []string{
	"/etc/ssl/certs/ca-certificates.crt",                // Debian, Alpine, Arch
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", // Fedora
	"/etc/pki/tls/certs/ca-bundle.crt",                  // older Red Hat
	"/etc/ssl/ca-bundle.pem",                            // SUSE
	"/etc/ssl/cert.pem",                                 // LibreSSL
}

// bundleVariables replace a program's roots, so they name a whole bundle.
var bundleVariables = []string{
	"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT",
	"CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "NIX_SSL_CERT_FILE",
}

// trust adds ca to the roots of the system at root, and returns the variables
// for programs that bring their own. The image's roots stay, for tunnels, but
// the CA of a run that the image was saved from goes.
func trust(root string, ca []byte) ([]string, error) {
	earlier, _ := os.ReadFile(root + anchor)
	var bundle string
	for _, name := range bundles {
		roots, err := os.ReadFile(root + name)
		if err != nil {
			continue
		}
		if bundle = cmp.Or(bundle, name); bytes.Contains(roots, ca) {
			continue
		}
		roots = bytes.TrimRight(bytes.ReplaceAll(roots, earlier, nil), "\n")
		if err := os.WriteFile(root+name, append(append(roots, '\n'), ca...), 0o644); err != nil {
			return nil, err
		}
	}
	files := []string{anchor}
	if bundle == "" {
		bundle = bundles[0]
		files = append(files, bundle)
	}
	for _, name := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(root+name), 0o755), os.WriteFile(root+name, ca, 0o644)); err != nil {
			return nil, err
		}
	}
	if err := os.WriteFile(root+fedoraAnchor, ca, 0o644); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	env := []string{"NODE_EXTRA_CA_CERTS=" + anchor, "DENO_CERT=" + anchor}
	for _, name := range bundleVariables {
		env = append(env, name+"="+bundle)
	}
	return env, nil
}
