package tunnel

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func query(tb testing.TB, name string, kind dnsmessage.Type) []byte {
	b, err := (&dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}}}).Pack()
	check(tb, err)
	return b
}

func TestEachNameKeepsOneAddress(t *testing.T) {
	var asked []string
	book := &names{asked: func(name string) { asked = append(asked, name) }}
	ask := func(name string, kind dnsmessage.Type, want string) {
		t.Helper()
		packed, err := book.answer(query(t, name, kind))
		check(t, err)
		var reply dnsmessage.Message
		check(t, reply.Unpack(packed))
		got := reply.RCode.String()
		for _, answer := range reply.Answers {
			got = fmt.Sprint(answer.Body.(*dnsmessage.AResource).A)
		}
		if got != want {
			t.Errorf("%s %v: got %s, want %s", name, kind, got, want)
		}
	}
	ask("a.test.", dnsmessage.TypeA, "[127 128 0 2]")
	ask("b.test.", dnsmessage.TypeAAAA, "RCodeSuccess")
	ask("A.Test.", dnsmessage.TypeA, "[127 128 0 2]")
	ask("app.localhost.", dnsmessage.TypeA, "[127 0 0 1]")
	if name, _ := book.name(resolver.Next()); name != "a.test" || !slices.Equal(asked, []string{"a.test", "b.test"}) {
		t.Errorf("the first address is for %q, and it was asked for %q", name, asked)
	}
	for i := range maxNames {
		book.address(fmt.Sprint(i))
	}
	ask("c.test.", dnsmessage.TypeA, "RCodeServerFailure")
	ask("b.test.", dnsmessage.TypeA, "[127 128 0 3]")
}

func FuzzAnswer(f *testing.F) {
	f.Add(query(f, "a.test.", dnsmessage.TypeA))
	f.Add(query(f, strings.Repeat("abcdefghi.", 25), dnsmessage.TypeA))
	f.Add(query(f, ".", dnsmessage.TypeNS))
	f.Fuzz(func(t *testing.T, query []byte) {
		book := &names{asked: func(string) {}}
		if reply, err := book.answer(query); err == nil {
			check(t, new(dnsmessage.Message).Unpack(reply))
			if _, err := book.answer(reply); err == nil || len(reply) > 512 {
				t.Errorf("a reply of %d bytes, which was answered with error %v", len(reply), err)
			}
		}
	})
}

func TestTrustKeepsTheImagesRootsAndNoEarlierRuns(t *testing.T) {
	for _, system := range []struct{ bundle, link, roots string }{
		{bundles[0], "", ""}, {bundles[0], bundles[4], "roots"}, {bundles[1], bundles[2], "roots\n"},
	} {
		root := t.TempDir()
		if system.roots != "" {
			check(t, os.MkdirAll(filepath.Dir(root+system.bundle), 0o700))
			check(t, os.MkdirAll(filepath.Dir(root+system.link), 0o700))
			check(t, os.WriteFile(root+system.bundle, []byte(system.roots), 0o600))
			check(t, os.Symlink(root+system.bundle, root+system.link))
		}
		for _, ca := range []string{"first", "second"} {
			env, err := trust(root, []byte(ca+"\n"))
			check(t, err)
			got, err := os.ReadFile(root + system.bundle)
			check(t, err)
			if !slices.Equal(strings.Fields(string(got)), append(strings.Fields(system.roots), ca)) || !slices.Contains(env, "SSL_CERT_FILE="+system.bundle) {
				t.Errorf("%+v: the bundle is %q, with %q", system, got, env)
			}
		}
	}
}
