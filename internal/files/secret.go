package files

import (
	"path"
	"slices"
	"strings"
)

// The secret-path lint catches accidents. It goes by names alone, so it is no
// defence against a secret in a file with an ordinary name.
var (
	secretNames = []string{
		".env", ".env.*", "*.env", ".envrc",
		".ssh", "id_rsa", "id_dsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk", ".gnupg",
		"*.pem", "*.key", "*.ppk", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.kdbx",
		".aws", ".azure", ".kube", "kubeconfig", ".vault-token", "*.tfstate", "*.tfstate.backup",
		"credentials.json", "application_default_credentials.json", "service-account*.json", "service_account*.json",
		".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials",
	}
	secretPairs = []string{".config/gcloud", ".config/gh", ".docker/config.json", ".cargo/credentials.toml"}
	samples     = []string{".example", ".sample", ".template", ".dist"}
)

// secretShaped reports whether the last element of a slash-separated path looks like a secret.
func secretShaped(name string) bool {
	name = strings.ToLower(name)
	base := path.Base(name)
	if slices.Contains(samples, path.Ext(base)) {
		return false
	}
	return slices.Contains(secretPairs, path.Base(path.Dir(name))+"/"+base) ||
		slices.ContainsFunc(secretNames, func(pattern string) bool {
			match, _ := path.Match(pattern, base)
			return match
		})
}

// underSecret reports whether name, or any folder on the way to it, looks like a secret.
func underSecret(name string) bool { return AtOrAbove(name, secretShaped) }
