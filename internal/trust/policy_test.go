package trust

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"example.com/cordon/internal/contract"
	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/policyfile"
	"example.com/cordon/internal/signer"
)

// A key is named by its seed.
type key byte

const ada, eve key = 0, 1

func (k key) private() ssh.Signer {
	return must(ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(bytes.Repeat([]byte{byte(k)}, ed25519.SeedSize))))
}
func (k key) String() string { return ssh.FingerprintSHA256(k.private().PublicKey()) }
func (k key) listed() string { return string(ssh.MarshalAuthorizedKey(k.private().PublicKey())) }
func (k key) signs(a *flow.Analysis) *signer.Signature {
	return must(signer.Sign(a.Contract.Identity(), k.private()))
}

// governed returns a store whose machine's policy is in a folder of the test's.
func governed(tb testing.TB) *Store {
	s := Open(tb.TempDir())
	s.policies[0] = filepath.Join(tb.TempDir(), "policy.toml")
	return s
}

// save writes a file that is old enough to be remembered.
func save(path, text string) {
	old := time.Now().Add(-time.Hour)
	must(0, errors.Join(os.WriteFile(path, []byte(text), 0o600), os.Chtimes(path, old, old)))
}

func signersOf(s *Store) string { return filepath.Join(filepath.Dir(s.policies[0]), "signers") }

const noZip = "classes.zip.fields = ['zip']"

func TestWherePoliciesAre(t *testing.T) {
	t.Setenv("ProgramData", "D:")
	if got := slices.Concat(Open("home").policies, []string{machinePolicy("windows")}); !slices.Equal(got, []string{"/etc/cordon/policy.toml", "home/policy.toml", "D:/cordon/policy.toml"}) {
		t.Errorf("got %q", got)
	}
}

func TestThePolicyBindsEndorsementsAndPins(t *testing.T) {
	for file := range 2 {
		s, v1, v2 := governed(t), version("1"), version("2")
		must(0, s.endorse(v1, Choice{Pin: true}, now))
		save(s.policies[file], noZip)
		for _, err := range []error{s.endorse(v1, Choice{}, now), s.endorse(v2, Choice{}, now), errOf(s.Check(v1, nil)), errOf(s.Check(v2, nil))} {
			refused(t, err, "rule classes.zip")
		}
		if s.Admits(v2, nil) || must(s.IsEndorsed(v2)) {
			t.Error("the pin admits what the policy forbids")
		}
		must(s.RevokeContract(v2, now))
		must(0, os.Remove(s.policies[file]))
		refused(t, errOf(s.Check(v2, nil)), "you revoked it")
	}
}

func TestAChangeOfPolicyBindsTheNextCall(t *testing.T) {
	s, a := governed(t), version("1")
	must(0, s.endorse(a, Choice{}, now))
	call := policyfile.Call{Function: a.Functions[0], Timing: engine.Open, Network: egress.Config{Proxy: "http://proxy.example"}}
	bare := must(s.Check(a, ada.signs(a)))
	proof, own := must(bare.For(call)), must(must(s.Own(contract.OpenFile())).For(call))
	save(signersOf(s), "ada "+ada.listed())
	for _, c := range []struct {
		path, text, refusal string
		own                 bool
	}{
		{s.policies[1], "timing = ['full']", "rule timing", false},
		{s.policies[1], "routes = false", "rule routes", true},
		{s.policies[1], noZip, "rule classes.zip", false},
		{s.policies[1], "routes = ", "cannot be read", true},
		{s.policies[1], "\ufeffroutes = true\r\n", "", false},
		{s.policies[0], "signers = 'signers'", "", false},
		{signersOf(s), "eve " + eve.listed(), "rule signers", false},
	} {
		save(c.path, c.text)
		for range 2 {
			if err := proof.Recheck(); c.refusal != "" {
				refused(t, err, c.refusal)
			} else if err != nil {
				t.Errorf("%q: %v", c.text, err)
			}
			if err := own.Recheck(); (err != nil) != c.own {
				t.Errorf("%q, for the caller's own command: %v", c.text, err)
			}
		}
	}
	save(s.policies[0], noZip)
	refused(t, bare.Recheck(), "rule classes.zip")
	save(s.policies[0], "log = true\nroutes = false")
	if bare.MustLog() || bare.Recheck() != nil || !bare.MustLog() {
		t.Error("log = true was not noticed")
	}
	refused(t, errOf(bare.For(call)), "rule routes")
	refused(t, errOf(must(s.Own(contract.OpenFile())).For(call)), "rule routes")
	if fresh := must(must(s.Check(a, nil)).For(policyfile.Call{Function: call.Function})); !fresh.MustLog() {
		t.Error("a new proof has no policy")
	}
}

func TestAKeyExpiresUnderAPreparedFunction(t *testing.T) {
	s, a := governed(t), version("1")
	save(s.policies[0], "signers = 'signers'")
	save(signersOf(s), `ada valid-before="29990101Z" `+ada.listed())
	must(s.Endorse(a, ada.signs(a), Choice{}, now))
	proof := must(s.Check(a, ada.signs(a)))
	must(0, proof.recheckPolicy(time.Now()))
	refused(t, proof.recheckPolicy(time.Now().AddDate(1000, 0, 0)), "only until 2999")
	refused(t, errOf(s.Check(a, nil)), "not signed")
	refused(t, errOf(s.Check(a, ada.signs(version("2")))), "not signed")
}

func TestThePolicyIsReadOnlyIfItMayHaveChanged(t *testing.T) {
	s := governed(t)
	save(signersOf(s), "log = true")
	must(0, os.Symlink(signersOf(s), s.policies[0]))
	first := must(s.readPolicy())
	if must(s.readPolicy()) != first {
		t.Error("it was read again")
	}
	// Until its time is past, a file can change and look just the same, whatever is read after it.
	save(s.policies[1], "")
	soon := time.Now().Add(time.Hour)
	for _, text := range []string{"log = true ", "log = false"} {
		must(0, errors.Join(os.WriteFile(signersOf(s), []byte(text), 0o600), os.Chtimes(signersOf(s), soon, soon)))
		if must(s.Policy()).Logs() != strings.Contains(text, "true") {
			t.Errorf("missed %q", text)
		}
	}
}

func TestClassesAreCheckedOnlyOnAChange(t *testing.T) {
	cost := func(policy string) float64 {
		s, a := governed(t), version("1")
		save(s.policies[0], policy)
		must(0, s.endorse(a, Choice{}, now))
		proof := must(must(s.Check(a, nil)).For(policyfile.Call{Function: a.Functions[0]}))
		return testing.AllocsPerRun(10, func() { must(0, proof.recheckPolicy(now)) })
	}
	if with, without := cost("classes.name.fields = ['name']"), cost(""); with > without+5 {
		t.Errorf("%v allocations with a class, and %v without", with, without)
	}
}

func TestAPolicyThatCannotBeReadRefuses(t *testing.T) {
	for words, spoil := range map[string]func(path string) error{
		"cannot be followed": func(path string) error { return os.Symlink("absent", path) },
		"not a regular file": func(path string) error { return os.Mkdir(path, 0o700) },
		"larger than":        func(path string) error { return os.WriteFile(path, make([]byte, maxPolicy+1), 0o600) },
		"too many levels": func(path string) error {
			return errors.Join(os.Remove(filepath.Dir(path)), os.Symlink(filepath.Dir(path), filepath.Dir(path)))
		},
	} {
		s, a := governed(t), version("1")
		must(0, s.endorse(a, Choice{}, now))
		proof := must(s.Check(a, nil))
		must(0, spoil(s.policies[0]))
		for _, err := range []error{proof.Recheck(), proof.Recheck(), errOf(s.Check(a, nil)), s.endorse(a, Choice{}, now),
			errOf(s.Own(contract.OpenFile())), errOf(s.Policy()), errOf(ReadPolicy(s.policies[0]))} {
			refused(t, err, words)
		}
		if st := s.Standing(a, nil); st.Complies || !strings.Contains(fmt.Sprint(st.Breaches), words) {
			t.Errorf("its standing is %+v", st)
		}
	}
	s := governed(t)
	save(s.policies[0], "log = true")
	if !must(ReadPolicy(s.policies[0])).Logs() || !errors.Is(errOf(ReadPolicy(s.policies[0]+"/beneath")), fault.ErrInvalid) {
		t.Error("a named policy must be read, and must exist")
	}
}

func TestAPinAdmitsOnlyItsSigner(t *testing.T) {
	s, v1, v2 := governed(t), version("1"), version("2")
	must(s.Endorse(v1, ada.signs(v1), Choice{Pin: true}, now))
	if got := must(os.ReadFile(s.path(v1.Contract.Identity()))); !bytes.Equal(got, must(os.ReadFile("testdata/signed.json"))) {
		t.Errorf("the record changed: %s", got)
	}
	// Neither a lost signature nor a swapped one takes the pin over.
	for _, again := range []struct {
		sig    *signer.Signature
		choice Choice
	}{{nil, Choice{}}, {nil, Choice{Pin: true}}, {eve.signs(v1), Choice{}}, {eve.signs(v1), Choice{MaxTime: time.Hour}}} {
		if terms := must(s.Endorse(v1, again.sig, again.choice, now)); !strings.HasSuffix(terms.String(), "signed by "+ada.String()) {
			t.Errorf("after %+v, the terms are %v", again, terms)
		}
		refused(t, errOf(s.Check(v2, nil)), "it is not signed, and the one that you endorsed is, by "+ada.String())
		refused(t, errOf(s.Check(v2, eve.signs(v2))), fmt.Sprintf("signed by another key, %v, and not by %v", eve, ada))
		refused(t, errOf(s.Check(v2, ada.signs(v1))), "it is not signed")
	}
	if s.Admits(v2, nil) || !s.Admits(v2, ada.signs(v2)) || must(s.Check(v2, ada.signs(v2))).Signer() != ada.String() || must(s.Check(v2, eve.signs(v2))).Signer() != ada.String() {
		t.Error("the signer's own update is not admitted as that signer's")
	}
	must(s.Endorse(v1, eve.signs(v1), Choice{Pin: true}, now))
	if v3 := version("3"); s.Admits(v3, ada.signs(v3)) || !s.Admits(v3, eve.signs(v3)) || len(must(s.RevokeContract(v3, now))) != 1 {
		t.Error("the pin did not move to the new key")
	}
}

func TestAnUnsignedPinAdmitsAnyone(t *testing.T) {
	s, v1, v2 := pinned(t, version("1"), Choice{}), version("1"), version("2")
	if must(s.Check(v1, nil)).Signer() != "" || must(s.Check(v2, eve.signs(v2))).Signer() != eve.String() {
		t.Error("the signers are wrong")
	}
	if terms := must(s.Endorse(v2, ada.signs(v2), Choice{}, now)); terms.Signer != ada.String() {
		t.Errorf("endorsing it by hand gave %v", terms)
	}
}

func TestStanding(t *testing.T) {
	s, a, other := governed(t), version("1"), version("1", renamed)
	check := func(sig *signer.Signature, want Standing, signature, compliance string) {
		t.Helper()
		got := s.Standing(a, sig)
		if !reflect.DeepEqual(got, want) || !strings.Contains(got.Signature(), signature) || got.Compliance() != compliance {
			t.Errorf("got %+v: %s %s", got, got.Signature(), got.Compliance())
		}
	}
	must(0, s.endorse(version("0"), Choice{Pin: true}, now))
	check(nil, Standing{Complies: true}, "Not signed", "")
	must(s.Endorse(other, ada.signs(other), Choice{Pin: true}, now))
	must(s.Endorse(a, ada.signs(a), Choice{}, now))
	check(ada.signs(a), Standing{Signer: ada.String(), Complies: true}, "you have not trusted", "")
	must(s.Endorse(a, ada.signs(a), Choice{Pin: true}, now))
	check(ada.signs(a), Standing{Signer: ada.String(), Pinned: true, Complies: true}, "the key of your pin", "")
	save(s.policies[0], "signers = 'signers'")
	save(signersOf(s), "eve@example.com "+eve.listed())
	check(eve.signs(a), Standing{Signer: eve.String(), Trusted: true, Principals: "eve@example.com", Policies: s.policies[:1], Complies: true},
		"Signed by eve@example.com (SHA256:", "It complies with your policy ("+s.policies[0]+").")
	check(nil, Standing{Policies: s.policies[:1], Breaches: []string{s.Complies(a, nil).Error()}}, "Not signed", "It does not comply with your policy:")
}

func stores(s *contract.Spec) {
	ct.Add(s, "keep", ct.Get("get", "cache", ct.Arg{Path: `"k"`}, ct.String))
	ct.Add(s, "f", ct.Put("put", "cache", ct.Arg{Path: `"k"`}, ct.Arg{Path: "name", Type: ct.String}))
}

func TestANewStoreIsATerm(t *testing.T) {
	storeless := func(s *contract.Spec) { ct.Add(s, "keep", ct.Step{Name: "idle"}) }
	s := pinned(t, version("1", storeless), Choice{MaxTime: time.Hour})
	refused(t, errOf(s.Check(version("2", stores), nil)), "it has a new store, cache")
	terms := must(s.Endorse(version("2", stores), nil, Choice{Pin: true}, now))
	if !strings.HasSuffix(terms.String(), "a step, programs, 1 store") || !s.Admits(version("3", stores), nil) {
		t.Errorf("the terms are %v", terms)
	}
}

func TestAdditions(t *testing.T) {
	s, v1, v2 := governed(t), version("1", secret), version("2", secret, stores, bReads("a"), vm("c", 0, "base@sha256:"+strings.Repeat("0", 64)), takes(time.Minute))
	check := func(a *flow.Analysis, sig *signer.Signature, want ...string) {
		t.Helper()
		if got := s.Additions(a, sig); !slices.EqualFunc(got, want, strings.Contains) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	check(v1, ada.signs(v1), "new secret, KEY")
	must(s.Endorse(v1, ada.signs(v1), Choice{Pin: true}, now))
	check(v2, eve.signs(v2), "another key", "new relay", "new image", "new store")
	must(0, s.endorse(v2, Choice{}, now))
	check(v2, nil)
}

func BenchmarkRecheckWithAPolicy(b *testing.B) {
	s, a := governed(b), version("1")
	save(s.policies[0], "signers = 'signers'\nclasses.name.fields = ['name']")
	save(signersOf(s), "ada "+ada.listed())
	must(s.Endorse(a, ada.signs(a), Choice{}, now))
	proof, old := must(s.Check(a, ada.signs(a))), time.Now().Add(-time.Hour)
	must(0, os.Chtimes(proof.path, old, old))
	for b.Loop() {
		must(0, proof.Recheck())
	}
}
