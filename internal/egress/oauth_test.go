package egress_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/policy"
)

const (
	api         = "https://api.example.com"
	credentials = " grant_type=client_credentials"
	refreshing  = " grant_type=refresh_token&refresh_token="
)

func issue(rw http.ResponseWriter, n int, more string) {
	rw.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(rw, `{"access_token":"t%d"%s}`, n, strings.ReplaceAll(more, "N", fmt.Sprint(n)))
}

// issuer has the server give tokens with these further members, and answer the API's requests with 401 and their token.
func (s *simulation) issuer(more string) {
	s.cfg.OAuth, s.cfg.Routes = []string{"api.example.com=http://127.0.0.1/token"}, []string{api + "=http://10.0.0.1"}
	s.handle = func(n int, rw http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/token" {
			issue(rw, n, more)
			return
		}
		rw.WriteHeader(http.StatusUnauthorized)
		_, _ = io.WriteString(rw, r.Header.Get("Authorization"))
	}
}

func (s *simulation) logIn(n *egress.Network) error {
	_, err := n.Prepare(context.Background(), s.rules(api))
	return err
}

func TestOnlyTheClockRenewsAToken(t *testing.T) {
	simulate(t, func(s *simulation) {
		s.issuer(`,"expires_in":50,"refresh_token":"unasked"`)
		s.env["CORDON_OAUTH_SCOPE"] = "a b"
		n := s.network()
		_, err := n.Prepare(context.Background(), s.rules("http://other.example.com", "tcp://api.example.com:1"))
		must(t, err)
		s.saw("")
		for _, want := range []string{"Bearer t1", "Bearer t1", "Bearer t4"} {
			p, err := n.Prepare(context.Background(), s.rules(api))
			must(t, err)
			g := p.Open(roomy, nil)
			got, err := fetch(g, s.get(api, "authorization", "the task's"))
			must(t, err)
			equal(t, "token", got, want)
			equal(t, "variables", len(g.Env()), 0)
			g.Close()
			time.Sleep(13 * time.Second)
		}
		n.Close()
		time.Sleep(time.Hour)
		s.saw("0s" + credentials + "&scope=a+b|0s|13s|25s" + credentials + "&scope=a+b|26s")
		equal(t, "notices", len(s.notices), 0)
	})
	for more, at := range map[string]time.Duration{"": 5 * time.Minute, `,"expires_in":-5`: 500 * time.Millisecond} {
		simulate(t, func(s *simulation) {
			s.issuer(more)
			must(t, s.logIn(s.network()))
			time.Sleep(at)
			s.saw(fmt.Sprint("0s", credentials, "|", at, credentials))
		})
	}
}

func TestAFailedRenewalIsRepeatedByTheClock(t *testing.T) {
	simulate(t, func(s *simulation) {
		s.issuer("")
		s.handle = func(n int, rw http.ResponseWriter, r *http.Request) {
			switch {
			case n == 1 || n == 10:
				issue(rw, n, `,"expires_in":2`)
			case n < 12:
				rw.WriteHeader(http.StatusBadGateway)
			default:
				<-r.Context().Done()
			}
		}
		n := s.network()
		must(t, s.logIn(n))
		time.Sleep(2 * time.Second)
		must(t, s.logIn(n))
		time.Sleep(186 * time.Second)
		s.saw(strings.ReplaceAll("0s|1s|2s|4s|8s|16s|32s|1m4s|2m4s|3m4s|3m5s|3m6s", "s", "s"+credentials))
		equal(t, "notices", len(s.notices), 2)
		contains(t, s.notices, "it answered 502; the old token stays")
	})
}

func TestCloseEndsAFetchInSilence(t *testing.T) {
	for _, answered := range []int{0, 1} {
		simulate(t, func(s *simulation) {
			s.issuer("")
			s.handle = func(n int, rw http.ResponseWriter, r *http.Request) {
				if issue(rw, n, `,"expires_in":2`); n > answered {
					<-r.Context().Done()
				}
			}
			n := s.network()
			go func() { _ = s.logIn(n) }()
			time.Sleep(2 * time.Second)
			n.Close()
			equal(t, "time", time.Since(s.began), 2*time.Second)
			equal(t, "notices", len(s.notices), 0)
		})
	}
}

func TestARotatedRefreshTokenIsUsedOnce(t *testing.T) {
	const rotating = `,"expires_in":20,"refresh_token":"rN"`
	const saw = "0s" + refreshing + "r0|10s" + refreshing + "r1|20s" + refreshing + "r2"
	simulate(t, func(s *simulation) {
		s.issuer(rotating)
		s.env["CORDON_OAUTH_REFRESH_TOKEN"] = "r0"
		first := s.network()
		must(t, errors.Join(s.logIn(first), s.logIn(s.network())))
		first.Close()
		time.Sleep(25 * time.Second)
		s.saw(saw)
		equal(t, "notices", len(s.notices), 1)
		contains(t, s.notices, "REFRESH_TOKEN_FILE")
	})
	simulate(t, func(s *simulation) {
		s.issuer(`,"expires_in":20`)
		s.env["CORDON_OAUTH_REFRESH_TOKEN"], s.env["CORDON_OAUTH_CLIENT_SECRET"] = "r0", ""
		must(t, s.logIn(s.network()))
		time.Sleep(15 * time.Second)
		s.saw("0s" + refreshing + "r0|10s" + refreshing + "r0")
		equal(t, "notices", len(s.notices), 0)
	})
	simulate(t, func(s *simulation) {
		s.issuer(rotating)
		dir := filepath.Join(t.TempDir(), "tokens")
		file := filepath.Join(dir, "refresh")
		s.env["CORDON_OAUTH_REFRESH_TOKEN_FILE"] = file
		n := s.network()
		contains(t, []string{fmt.Sprint(s.logIn(n))}, file)
		must(t, errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(file, nil, 0o600)))
		contains(t, []string{fmt.Sprint(s.logIn(n))}, "it is empty")
		must(t, os.WriteFile(file, []byte("\ufeffr0\r\n"), 0o600))
		// While the file cannot be written, the token is kept in memory.
		issuer := s.handle
		s.handle = func(n int, rw http.ResponseWriter, r *http.Request) {
			if issuer(n, rw, r); n == 1 {
				must(t, errors.Join(os.RemoveAll(dir), os.WriteFile(dir, nil, 0o600)))
			} else if n == 2 {
				must(t, errors.Join(os.Remove(dir), os.Mkdir(dir, 0o700)))
			}
		}
		must(t, s.logIn(n))
		time.Sleep(25 * time.Second)
		s.saw(saw)
		kept, err := os.ReadFile(file)
		must(t, err)
		equal(t, "the file", string(kept), "r3\n")
		equal(t, "notices", len(s.notices), 1)
	})
}

func TestNoToken(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
		refused    bool
	}{
		{401, `{"error":"invalid_client","error_description":"hush"}`, "no token from http://127.0.0.1: it answered 401 invalid_client", true},
		{503, "hush", "it answered 503", false},
		{307, "", "it answered 307", true},
		{200, `{"access_token":"a\nb"}`, "a header cannot carry", false},
		{200, "<html>", "cannot parse", false},
	} {
		simulate(t, func(s *simulation) {
			s.issuer("")
			s.handle = func(_ int, rw http.ResponseWriter, _ *http.Request) {
				rw.Header()["Content-Type"], rw.Header()["Location"] = []string{"application/json"}, []string{"/elsewhere"}
				rw.WriteHeader(c.status)
				_, _ = io.WriteString(rw, c.body)
			}
			n := s.network()
			for range 2 {
				if err := s.logIn(n); !strings.Contains(fmt.Sprint(err), c.want) || strings.Contains(fmt.Sprint(err), "hush") || errors.Is(err, fault.ErrRefused) != c.refused {
					t.Errorf("got %v, want %s", err, c.want)
				}
			}
		})
	}
}

func TestWhereATokenGoes(t *testing.T) {
	w := newWorld(t)
	env := w.account()
	env["CORDON_OAUTH_API_EXAMPLE_COM_CLIENT_ID"], env["CORDON_OAUTH_API_EXAMPLE_COM_CLIENT_SECRET"] = env["CORDON_OAUTH_CLIENT_ID"], "own"
	w.cfg.OAuth, w.dns["auth.example.com"] = []string{"API.example.com=https://auth.example.com/o/token/?v=2"}, []string{"10.0.0.9"}
	w.serve("10.0.0.9:443", func(rw http.ResponseWriter, r *http.Request) {
		if _, secret, _ := r.BasicAuth(); secret == "own" && r.RequestURI == "/o/token/?v=2" {
			issue(rw, 1, "")
		}
	})
	w.serve(public+":443", hello)
	w.serve(public+":80", hello)
	n, err := egress.New(w.cfg)
	must(t, err)
	defer n.Close()
	p, err := n.Prepare(t.Context(), w.rules("https://*.example.com", "http://api.example.com"))
	must(t, err)
	g := p.Open(roomy, nil)
	defer g.Close()
	for url, want := range map[string]string{api: "Bearer t1", "https://other.example.com": "", "http://api.example.com": ""} {
		equal(t, url, w.passes(g, w.get(url)).Header.Get("Authorization"), want)
	}
	contains(t, g.Failures(), "the token of --oauth was left out")
	if _, err := fetch(g, w.get("https://auth.example.com")); !errors.Is(err, egress.NotGlobal) {
		t.Errorf("a task reached the token URL's private address: %v", err)
	}
}

func TestTheWayToATokenURL(t *testing.T) {
	for url, want := range map[string]string{
		"https://auth.example.com/t": "10.0.0.1:80", "http://routed.example.com/t": "10.0.0.2:80", "http://127.0.0.1:9/t": "127.0.0.1:9",
	} {
		w := newWorld(t)
		w.account()
		w.cfg.OAuth, w.cfg.Proxy, w.cfg.Routes = []string{"api.example.com=" + url}, "http://10.0.0.1", []string{"http://routed.example.com=http://mock.example.com"}
		w.dns["mock.example.com"] = []string{"10.0.0.2"}
		w.listen(want, func(net.Conn) {})
		if _, err := w.prepare(w.rules(api)); err == nil || len(w.dials) == 0 || w.dials[0] != want {
			t.Errorf("%s: dialled %v: %v", url, w.dials, err)
		}
	}
}

func TestOAuthFlags(t *testing.T) {
	const a, malformed = "a.example=https://auth.example/t", "takes HOST=TOKEN_URL"
	for _, c := range []struct {
		specs, want string
		env         map[string]string
	}{
		{a + " " + a + " b.example=https://auth.example/t", "<nil>", nil},
		{"a.example=http://localhost:1/t", "<nil>", nil},
		{"a.example", malformed, nil}, {"*.a.example=https://x.example", malformed, nil}, {"a..b=https://x.example", malformed, nil},
		{"a.example=https://id:hush@x.example", malformed, nil}, {"a.example=https://x.example/%", malformed, nil}, {"a.example=https://x..y", malformed, nil},
		{"a.example=http://auth.example/t", "never sent unencrypted", nil},
		{a + " a.example=https://other.example/t", "two of them", nil},
		{a + " b.example=https://other.example/t", "export CORDON_OAUTH_A_EXAMPLE_CLIENT_ID", nil},
		{a, "export CORDON_OAUTH_CLIENT_ID", map[string]string{"CORDON_OAUTH_CLIENT_ID": ""}},
		{a, "export CORDON_OAUTH_CLIENT_ID", map[string]string{"CORDON_OAUTH_CLIENT_SECRET": ""}},
		{a, "keep one", map[string]string{"CORDON_OAUTH_REFRESH_TOKEN": "r", "CORDON_OAUTH_REFRESH_TOKEN_FILE": "f"}},
	} {
		w := newWorld(t)
		maps.Copy(w.account(), c.env)
		w.cfg.OAuth = strings.Fields(c.specs)
		if _, err := egress.New(w.cfg); !strings.Contains(fmt.Sprint(err), c.want) || err != nil && (!errors.Is(err, fault.ErrInvalid) || strings.Contains(err.Error(), "hush")) {
			t.Errorf("%s: got %v, want %s", c.specs, err, c.want)
		}
	}
	w := newWorld(t)
	w.account()
	w.cfg.OAuth = []string{a, "b.example=https://auth.example/t"}
	w.cfg.Routes = []string{"https://auth.example=http://m.example", "https://auth.example/x=http://m.example", "https://x.example=http://m.example"}
	n, err := egress.New(w.cfg)
	must(t, err)
	unused := n.Unused([]policy.Service{w.rules("https://a.example")[0].Service})
	equal(t, "unused", len(unused), 3)
	contains(t, unused, "--oauth b.example matches no service's host")
}

func TestARefreshTokenThatIsKeptOrUnheardOfGivesNoWarning(t *testing.T) {
	for _, inFile := range []bool{true, false} {
		simulate(t, func(s *simulation) {
			s.issuer(`,"refresh_token":"rN"`)
			if file := filepath.Join(t.TempDir(), "refresh"); inFile {
				must(t, os.WriteFile(file, []byte("r0"), 0o600))
				s.env["CORDON_OAUTH_REFRESH_TOKEN_FILE"] = file
			} else {
				s.env["CORDON_OAUTH_REFRESH_TOKEN"], s.cfg.Notice = "r0", nil
			}
			must(t, s.logIn(s.network()))
			equal(t, "notices", len(s.notices), 0)
		})
	}
}

// Or the process could exit while a rotated token is being kept.
func TestCloseWaitsForARenewal(t *testing.T) {
	simulate(t, func(s *simulation) {
		s.issuer("")
		s.env["CORDON_OAUTH_REFRESH_TOKEN"] = "r0"
		s.handle = func(n int, rw http.ResponseWriter, _ *http.Request) {
			issue(rw, n, fmt.Sprintf(`,"expires_in":2,"refresh_token":"r%d"`, n-1))
		}
		s.cfg.Notice = func(string, ...any) { time.Sleep(time.Minute) }
		n := s.network()
		must(t, s.logIn(n))
		time.Sleep(2 * time.Second)
		n.Close()
		equal(t, "Close returned after", time.Since(s.began), time.Second+time.Minute)
	})
}
