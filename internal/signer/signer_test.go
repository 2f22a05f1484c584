package signer

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
)

var (
	identity = digest.Of([]byte("a contract"))
	fixedKey = must(ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))))
	public   = strings.TrimSpace(string(ssh.MarshalAuthorizedKey(fixedKey.PublicKey())))
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func want(t *testing.T, err, class error, words string) {
	t.Helper()
	if err == nil || class != nil && !errors.Is(err, class) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want %q of class %v", err, words, class)
	}
}

func errOf[T any](_ T, err error) error { return err }

func write(t *testing.T, name string, data []byte) string {
	path := filepath.Join(t.TempDir(), name)
	must(0, os.WriteFile(path, data, 0o600))
	return path
}

// keygen runs the real ssh-keygen, with no agent.
func keygen(stdin string, args ...string) ([]byte, error) {
	cmd := exec.Command("ssh-keygen", args...)
	cmd.Stdin, cmd.Env = strings.NewReader(stdin), append(os.Environ(), "SSH_AUTH_SOCK=")
	return cmd.Output()
}

func newKey(t *testing.T, args ...string) string {
	path := filepath.Join(t.TempDir(), "key")
	must(keygen("", append([]string{"-q", "-f", path}, args...)...))
	return path
}

func keygenAccepts(t *testing.T, allowed string, sig *Signature, options ...string) bool {
	return errOf(keygen(string(identity), append([]string{"-Y", "verify", "-n", Namespace, "-I", "ada",
		"-f", write(t, "allowed", []byte(allowed)), "-s", write(t, "sig", sig.Armored())}, options...)...)) == nil
}

func TestBothWaysWithSSHKeygen(t *testing.T) {
	for _, kind := range []string{"ed25519", "rsa -b 2048", "rsa -b 2048 -m PEM", "ecdsa -b 256", "ecdsa -b 384", "ecdsa -b 521"} {
		t.Run(kind, func(t *testing.T) {
			path := newKey(t, append([]string{"-N", "", "-t"}, strings.Fields(kind)...)...)
			fingerprint := strings.Fields(string(must(keygen("", "-l", "-f", path+".pub"))))[1]
			allowed := "ada " + string(must(os.ReadFile(path+".pub")))
			ours := must(Sign(identity, must(ReadKey(path, nil))))
			if !keygenAccepts(t, allowed, ours) || keygenAccepts(t, "ada "+public, ours) {
				t.Error("ssh-keygen does not take it as that key's")
			}
			if name, err := must(ParseAllowed("allowed", []byte(allowed))).Find(ours.Signer(identity), time.Now()); name != "ada" {
				t.Errorf("found %q, %v", name, err)
			}
			for end, hash := range map[string]string{"": "sha512", "\n": "sha256", "\r\n": "sha512"} {
				theirs := must(keygen(string(identity)+end, "-Y", "sign", "-n", Namespace, "-O", "hashalg="+hash, "-f", path))
				if got := must(Verify(identity, theirs)).Signer(identity); got != fingerprint {
					t.Errorf("signed by %s, want %s", got, fingerprint)
				}
				want(t, errOf(Verify(digest.Of(nil), theirs)), fault.ErrRefused, "not a signature of this bundle")
			}
			want(t, errOf(Verify(identity, must(keygen(string(identity), "-Y", "sign", "-n", "git", "-f", path)))), fault.ErrRefused, `namespace is "git"`)
		})
	}
}

func TestReadKey(t *testing.T) {
	path := newKey(t, "-t", "ed25519", "-a", "1", "-N", "open sesame")
	says := func(phrase string, err error) func() ([]byte, error) {
		return func() ([]byte, error) { return []byte(phrase), err }
	}
	sig := must(Sign(identity, must(ReadKey(path, says("open sesame", nil)))))
	if !keygenAccepts(t, "ada "+string(must(os.ReadFile(path+".pub"))), sig) {
		t.Error("ssh-keygen refuses it")
	}
	want(t, errOf(ReadKey(path, says("shut", nil))), fault.ErrInvalid, "passphrase is wrong")
	want(t, errOf(ReadKey(path, says("", io.EOF))), io.EOF, "")
	want(t, errOf(ReadKey(path+".pub", nil)), fault.ErrInvalid, "printf %s IDENTITY | ssh-keygen -Y sign -n cordon")
	want(t, errOf(ReadKey(path+".absent", nil)), fault.ErrInvalid, "no such file")
}

// A stubKey is a key of any type, which cannot sign.
type stubKey struct {
	ssh.PublicKey
	kind string
}

func (k stubKey) Type() string { return k.kind }

type stubSigner struct{ key ssh.PublicKey }

func (s stubSigner) PublicKey() ssh.PublicKey                     { return s.key }
func (stubSigner) Sign(io.Reader, []byte) (*ssh.Signature, error) { return nil, io.ErrClosedPipe }

func TestUnsupportedKeys(t *testing.T) {
	path := newKey(t, "-t", "ed25519", "-N", "")
	must(keygen("", "-s", newKey(t, "-t", "ed25519", "-N", ""), "-I", "ada", path+".pub"))
	certified := must(keygen(string(identity), "-Y", "sign", "-n", Namespace, "-f", path+"-cert.pub"))
	want(t, errOf(Verify(identity, certified)), fault.ErrRefused, "cert-v01@openssh.com is not supported")
	want(t, errOf(ParseAllowed("list", append([]byte("ada "), must(os.ReadFile(path+"-cert.pub"))...))), nil, "list:1: a key of type")
	want(t, errOf(Sign(identity, stubSigner{stubKey{kind: "ssh-dss"}})), fault.ErrInvalid, "ssh-dss is not supported")
	want(t, errOf(Sign(identity, stubSigner{fixedKey.PublicKey()})), io.ErrClosedPipe, "")
}

func TestAWrongSignatureIsNeverNone(t *testing.T) {
	golden := must(os.ReadFile("testdata/bundle.sig"))
	if sig := must(Sign(identity, fixedKey)); !bytes.Equal(sig.Armored(), golden) || sig.Signer(digest.Of(nil)) != "" {
		t.Fatalf("the signature changed, or is of any identity:\n%s", sig.Armored())
	}
	beside := func(data []byte) (*Signature, error) {
		return Beside(strings.TrimSuffix(write(t, "x.cordon.sig", data), Suffix), identity)
	}
	if saved := must(beside(append([]byte("\ufeff"), bytes.ReplaceAll(golden, []byte("\n"), []byte("\r\n"))...))); !bytes.Equal(saved.Armored(), golden) {
		t.Errorf("as Windows saves it, it reads as %s", saved.Armored())
	}
	forged := must(sshsig.Unarmor(golden))
	forged.Signature.Blob[0]++
	for words, data := range map[string][]byte{
		"x.cordon.sig: it is not one whole": nil, "not one whole": golden[:100], "one whole SSH": bytes.Repeat(golden, 2),
		"one of the two has changed": sshsig.Armor(forged), "larger than": make([]byte, maxSignature+1),
	} {
		want(t, errOf(beside(data)), fault.ErrRefused, words)
	}
	path := filepath.Join(t.TempDir(), "x.cordon")
	if none := must(Beside(path, identity)); none != nil || none.Signer(identity) != "" || none.Armored() != nil {
		t.Errorf("with no file: %v", none)
	}
	must(0, os.Symlink("absent", path+Suffix))
	want(t, errOf(Beside(path, identity)), fault.ErrRefused, "cannot read the signature")
	must(0, errors.Join(os.Remove(path+Suffix), os.Mkdir(path+Suffix, 0o700)))
	want(t, errOf(Beside(path, identity)), fault.ErrRefused, "not a regular file")
}

func TestOptionsMeanWhatTheyDoToSSHKeygen(t *testing.T) {
	sig, now := must(Sign(identity, fixedKey)), time.Date(2030, 6, 1, 12, 0, 0, 0, time.UTC)
	for lines, refusal := range map[string]string{
		"ada KEY a comment":                          "",
		"# ada KEY":                                  "does not list its key",
		"\r\n  \"bob,ada\"\tKEY\r\n":                 "",
		"!bob,ad* KEY":                               "",
		`ada namespaces="git,cordon" KEY`:            "",
		`ada NAMESPACES="c?rd*" KEY`:                 "",
		`ada namespaces="*,!git" KEY`:                "",
		`ada namespaces="git" KEY`:                   "list:1 lists its key, SHA256:",
		`ada namespaces="ordon,cordo,c.rdon" KEY`:    "only for other namespaces",
		`ada namespaces="*,!cordon" KEY`:             "only for other namespaces",
		`ada namespaces="" KEY`:                      "only for other namespaces",
		`ada cert-authority,namespaces="git" KEY`:    "only for other namespaces",
		`ada valid-after="20300101" KEY`:             "",
		`ada valid-after="203006011200Z" KEY`:        "",
		`ada valid-after="20300601120001Z" KEY`:      "only from 2030-06-01T12:00:01Z",
		`ada valid-before="20300601120000Z" KEY`:     "",
		`ada valid-before="20300601115959z" KEY`:     "only until 2030-06-01T11:59:59Z",
		"ada valid-before=\"20200101\" KEY\nada KEY": "",
	} {
		file := strings.ReplaceAll(lines, "KEY", public) + "\n"
		names, err := must(ParseAllowed("list", []byte(file))).Find(sig.Signer(identity), now)
		if (err == nil) != (refusal == "") || !strings.Contains(fmt.Sprint(err), refusal) || (names == "") == (err == nil) {
			t.Errorf("%q: got %q, %v; want %q", lines, names, err, refusal)
		}
		if keygenAccepts(t, file, sig, "-O", "verify-time=20300601120000Z") != (err == nil) {
			t.Errorf("%q: ssh-keygen disagrees with %v", lines, err)
		}
	}
	want(t, errOf(must(ParseAllowed("list", []byte("ada "+public))).Find("SHA256:other", now)), nil, "list does not list its key")
}

func TestATimeIsLocalUnlessItSaysZ(t *testing.T) {
	if must(parseTime("20300601")).Location() != time.Local || must(parseTime("20300601Z")).Location() != time.UTC {
		t.Error("the zones are mixed up")
	}
}

func TestNoLineIsIgnored(t *testing.T) {
	for line, words := range map[string]string{
		"KEY": "write a name", "ada": "write a name", "ada ssh-ed25519 AAAA": "write a name", "# ours\rada KEY": "CR alone",
		"!ada KEY":                                    "no one's",
		"ada cert-authority KEY":                      "cert-authority is not supported",
		`ada namespace="git" KEY`:                     `did you mean "namespaces"`,
		`ada no-touch-required KEY`:                   "unknown option",
		`ada namespaces=git KEY`:                      `namespaces="VALUE"`,
		`ada namespaces="git",namespaces="*" KEY`:     "given twice",
		`ada valid-before="2030-01-01" KEY`:           "YYYYMMDD",
		`ada valid-after="20301301" KEY`:              "YYYYMMDD",
		`ada valid-before="19700101Z" KEY`:            "after 1970",
		`ada namespaces="git",valid-until="2030" KEY`: "unknown option",
	} {
		err := errOf(ParseAllowed("list", []byte("\n"+strings.ReplaceAll(line, "KEY", public))))
		want(t, err, nil, "list:2: ")
		want(t, err, nil, words)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(must(os.ReadFile("testdata/bundle.sig")))
	f.Add([]byte(`ada namespaces="c*",valid-after="20200101Z" ` + public))
	f.Fuzz(func(t *testing.T, data []byte) {
		if sig, err := Verify(identity, data); err == nil && must(Verify(identity, sig.Armored())).Signer(identity) == "" {
			t.Error("a signature has no signer")
		}
		if allowed, err := ParseAllowed("list", bytes.ToValidUTF8(data, nil)); err == nil && errOf(allowed.Find("", time.Now())) == nil {
			t.Error("no key is an allowed key")
		}
	})
}
