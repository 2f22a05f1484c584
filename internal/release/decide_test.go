package release

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/text"
)

var screened = Policy{Screen: true, Caps: Caps{DefaultBytes, DefaultFiles, DefaultRuns}, Debited: true, Confirmed: true}

func file(name, content string) File {
	return File{Name: name, Size: int64(len(content)), Digest: digest.Of([]byte(content))}
}

func safe(files ...File) (lines string) {
	for _, f := range files {
		lines += fmt.Sprintf(`{"name":%q,"sha256":%q,"verdict":"SAFE","error_code":"NONE","flags":[]}`+"\n", f.Name, f.Digest.Hex())
	}
	return lines
}

// passed names the released files, and requires a reason for each other.
func passed(t *testing.T, files []File) (names string) {
	t.Helper()
	for _, f := range files {
		if (f.Held == "") == (f.Released == "") {
			t.Errorf("%+v must be either held or released", f)
		}
		if f.Released != "" {
			names += f.Name
		}
	}
	return names
}

func TestHeldNeverCoerced(t *testing.T) {
	a, b := file("a", "one"), file("b", "two")
	with := func(old, changed string) string { return strings.Replace(safe(a), old, changed, 1) }
	for name, c := range map[string]struct{ line, want string }{
		"sound":              {safe(a), "ab"},
		"CRLF":               {with("\n", "\r\n"), "ab"},
		"as long as may be":  {with("{", "{"+strings.Repeat(" ", maxVerdictLine-len(safe(a)))), "ab"},
		"unknown key":        {with("{", `{"note":"x",`), "b"},
		"key in capitals":    {with("verdict", "Verdict"), "b"},
		"repeated key":       {with("{", `{"verdict":"HELD",`), "b"},
		"repeated alike":     {with("{", `{"verdict":"SAFE",`), "b"},
		"missing key":        {with(`,"flags":[]`, ""), "b"},
		"null":               {with("[]", "null"), "b"},
		"verdict off enum":   {with("SAFE", "safe"), "b"},
		"code off enum":      {with("NONE", ""), "b"},
		"flag off enum":      {with("[]", `["clean"]`), "b"},
		"list for a scalar":  {with(`"SAFE"`, `["SAFE"]`), "b"},
		"scalar for a list":  {with("[]", `""`), "b"},
		"hash in capitals":   {with(a.Digest.Hex(), strings.ToUpper(a.Digest.Hex())), "b"},
		"hash with a prefix": {with(a.Digest.Hex(), string(a.Digest)), "b"},
		"other bytes":        {with(a.Digest.Hex(), b.Digest.Hex()), "b"},
		"no verdict":         {"", "b"},
		"second verdict":     {safe(a, a), "b"},
		"bad, then sound":    {with("SAFE", "x") + safe(a), "b"},
		"held":               {with("SAFE", "HELD"), "b"},
		"error":              {with("SAFE", "ERROR"), "b"},
		"safe but flagged":   {with("[]", `["ssn"]`), "b"},
		"safe with an error": {with("NONE", "UNSUPPORTED"), "b"},
		// These could be about any file.
		"bad name":     {with(`"a"`, `"../a"`), ""},
		"unknown name": {with(`"a"`, `"c"`), ""},
		"two names":    {with("}", `,"name":"b"}`), ""},
		"cut short":    {safe(a)[:30] + "\n", ""},
		"two objects":  {with("}", "}{}"), ""},
		"too long":     {with("{", "{"+strings.Repeat(" ", maxVerdictLine)), ""},
	} {
		if got := passed(t, Decide(screened, []File{a, b}, []byte(c.line+safe(b)))); got != c.want {
			t.Errorf("%s: released %q, want %q", name, got, c.want)
		}
	}
}

func TestTheReasonForHolding(t *testing.T) {
	a := file("a", "one")
	const offSchema = "OFF_SCHEMA: line 1 of the verdicts: "
	for _, c := range []struct{ old, changed, want string }{
		{a.Digest.Hex(), "abc", offSchema + "sha256 is not 64 lower-case hex digits"},
		{"{", `{"private":1,`, offSchema + "it has an unknown or repeated key, or a value of the wrong type"},
		{"[]", "null", offSchema + "it has no list of flags"},
		{"SAFE", "FINE", offSchema + "verdict has an unknown value"},
		{"NONE", "OTHER", offSchema + "error_code has an unknown value"},
		{"[]", `["clean"]`, offSchema + "flags has an unknown or repeated value"},
		{"[]", `["ssn","ssn"]`, offSchema + "flags has an unknown or repeated value"},
		{"[]", `["ssn","pii"]`, "the screen flagged it: ssn, pii"},
	} {
		line := strings.Replace(safe(a), c.old, c.changed, 1)
		if got := Decide(screened, []File{a}, []byte(line))[0].Held; got != c.want {
			t.Errorf("%s: held because %q, want %q", c.changed, got, c.want)
		}
	}
}

func TestALineThatNamesNoFile(t *testing.T) {
	for line, want := range map[string]string{
		`["name","a"]`:    "it is not one JSON object with a string for a name",
		`{"name":1}`:      "it is not one JSON object with a string for a name",
		`{"name":"../a"}`: "it does not have one valid name",
	} {
		if v, err := parseVerdict([]byte(line)); v.Name != "" || fmt.Sprint(err) != want {
			t.Errorf("%s: got %q, %v", line, v.Name, err)
		}
	}
}

func TestWhatIsHeldStaysHeld(t *testing.T) {
	a := file("a", "one")
	a.Held = "earlier"
	if got := Decide(screened, []File{a}, []byte(safe(a)))[0]; got != a {
		t.Errorf("got %+v", got)
	}
}

func TestACopyIsNotCountedAgainstTheCapOnFiles(t *testing.T) {
	p, files := screened, []File{file("a", "same"), file("b", "same")}
	p.Caps.Files = 1
	if got := passed(t, Decide(p, files, []byte(safe(files...)))); got != "ab" {
		t.Errorf("released %q", got)
	}
}

func TestTheRangeOfCaps(t *testing.T) {
	most := Caps{1 << 30, MaxExamined, 100_000}
	if got, err := most.OrDefault(); got != most {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, c := range []Caps{{Bytes: -1}, {Files: -1}, {Runs: -1}, {Bytes: most.Bytes + 1}, {Files: most.Files + 1}, {Runs: most.Runs + 1}} {
		if got, err := c.OrDefault(); got != (Caps{}) || !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("%+v: got %+v, %v", c, got, err)
		}
	}
}

func TestPolicy(t *testing.T) {
	original, rebuilt := file("a", "long"), file("b", "new")
	rebuilt.RebuiltFrom = "a"
	both := safe(original, rebuilt)
	for name, c := range map[string]struct {
		change      func(*Policy)
		lines, want string
	}{
		"zero":         {func(p *Policy) { *p = Policy{} }, both, ""},
		"no gate":      {func(p *Policy) { p.Screen = false }, both, ""},
		"no debit":     {func(p *Policy) { p.Debited = false }, both, ""},
		"unconfirmed":  {func(p *Policy) { p.Confirmed = false }, both, ""},
		"at the cap":   {func(p *Policy) { p.Caps.Bytes = 4 }, both, "ab"},
		"past the cap": {func(p *Policy) { p.Caps.Bytes = 3 }, safe(rebuilt), "b"},
		"never shown":  {func(p *Policy) { p.Caps.Bytes = 3 }, both, ""},
		"quarantine":   {func(p *Policy) { *p = Policy{Quarantine: true, Confirmed: true} }, "", "b"},
		"both gates":   {func(p *Policy) { p.Quarantine = true }, safe(rebuilt), "b"},
		"both, silent": {func(p *Policy) { p.Quarantine = true }, "", ""},
	} {
		p := screened
		c.change(&p)
		if got := passed(t, Decide(p, []File{original, rebuilt}, []byte(c.lines))); got != c.want {
			t.Errorf("%s: released %q, want %q", name, got, c.want)
		}
	}
}

func TestTheCapOnFilesIgnoresTheirOrder(t *testing.T) {
	var files []File
	for c := 'a'; c <= 'z'; c++ {
		files = append(files, file(string(c), string(c)))
	}
	forwards := passed(t, Decide(screened, files, []byte(safe(files...))))
	slices.Reverse(files)
	backwards := Decide(screened, files, []byte(safe(files...)))
	slices.Reverse(backwards)
	if got := passed(t, backwards); len(forwards) != DefaultFiles || got != forwards {
		t.Errorf("released %s, and in reverse %s", forwards, got)
	}
}

func TestDocsHaveTheFigures(t *testing.T) {
	page := string(must(os.ReadFile("../../docs/reference/release.md")))
	bits := math.Log2(float64(len(verdicts)*len(errorCodes))) + float64(len(flags))
	want := []string{
		must(Caps{}.OrDefault()).Bound(),
		fmt.Sprintf("`--max-released-bytes` | %s ", text.Size(DefaultBytes)),
		fmt.Sprintf("`--max-released-files` | %d ", DefaultFiles),
		fmt.Sprintf("`--max-releases-per-day` | %d ", DefaultRuns),
		fmt.Sprintf("%.1f bits", bits), fmt.Sprintf("%d files", MaxExamined),
	}
	for _, enum := range [][]string{verdicts, errorCodes, flags} {
		want = append(want, "`"+strings.Join(enum, "`, `")+"`")
	}
	for _, figure := range want {
		if !strings.Contains(page, figure) {
			t.Errorf("docs/reference/release.md lacks %q", figure)
		}
	}
}

func FuzzVerdict(f *testing.F) {
	a := file("a", "one")
	for _, seed := range []string{safe(a), safe(a, a), `{"name":"a","flags":[null]}`, `{"name":["a"]}`, "[]"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		if v, err := parseVerdict(line); err == nil {
			if again, err := parseVerdict(must(json.Marshal(v))); err != nil || !reflect.DeepEqual(v, again) {
				t.Errorf("%+v came back as %+v, %v", v, again, err)
			}
		}
		if passed(t, Decide(screened, []File{a}, line)) == "" {
			return
		}
		var got, want any
		must(0, json.Unmarshal([]byte(safe(a)), &want))
		if err := json.Unmarshal(line, &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("released on %q", line)
		}
	})
}
