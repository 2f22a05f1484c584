package agent

import (
	"fmt"
	"slices"
	"testing"
)

const (
	passwd = "root:x:0:0:root:/root:/bin/sh\n# comment\nbroken:x:nan:0::/:\nodd:x:7:nan::/:\nada:x:1000:100::/home/ada:/bin/sh\r\n"
	group  = "root:x:0:\nusers:x:100:ada\naudio:x:29:bob,ada\nother:x:30:adam"
)

func TestFindAccount(t *testing.T) {
	for spec, want := range map[string]string{
		"":           "{0 0 [0] /root}",
		"ada":        "{1000 100 [100 29] /home/ada}",
		"1000":       "{1000 100 [100 29] /home/ada}",
		"ada:audio":  "{1000 29 [29] /home/ada}",
		"5":          "{5 0 [0] /}",
		"5:6":        "{5 6 [6] /}",
		"broken":     `the image's /etc/passwd has no user "broken"`,
		"odd":        `the image's /etc/passwd gives user "odd" no group`,
		"4294967296": `the image's /etc/passwd has no user "4294967296"`,
		"ada:wheel":  `the image's /etc/group has no group "wheel"`,
	} {
		a, err := findAccount(spec, passwd, group)
		got := fmt.Sprint(a)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", spec, got, want)
		}
	}
}

func FuzzFindAccount(f *testing.F) {
	f.Add("ada", passwd, group)
	f.Add("root", "", "")
	f.Fuzz(func(t *testing.T, spec, passwd, group string) {
		if a, err := findAccount(spec, passwd, group); err == nil && (a.home == "" || !slices.Contains(a.groups, a.gid)) {
			t.Fatalf("got %+v", a)
		}
	})
}
