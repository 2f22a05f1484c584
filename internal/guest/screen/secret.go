package screen

import (
	"regexp"
	"strings"
)

//go:generate go run generate.go

// A rule is one of Gitleaks' descriptions of a provider's secret.
type rule struct {
	id       string
	keywords string // in lower case, parted by "|"; a match contains one
	entropy  float64
	pattern  string
}

// A secretFinder compiles a rule only once its keyword is seen beside something
// long enough to be a secret, and searches only there.
type secretFinder struct {
	byStart  map[[2]byte][]keyword
	compiled [len(rules)]*regexp.Regexp
}

type keyword struct {
	text string
	rule int
}

const (
	minSecret = 14  // bytes
	reach     = 100 // from a keyword to the secret
	window    = 512 // from a keyword to the secret's end, at least
)

func (f *secretFinder) find(s string) (found flags) {
	var searched [len(rules)]int
	next := 0
	for start, t := range runs(s, isTokenByte) {
		if len(t) < minSecret || count(t, isLetter) == 0 || count(t, isDigit) == 0 && (len(t) < 20 || count(t, isUpper) == 0) {
			continue
		}
		if f.byStart == nil {
			f.index()
		}
		for next = max(next, start-reach); next < start+len(t); next++ {
			for _, k := range f.byStart[[2]byte{s[next] | 0x20, at(s, next+1) | 0x20}] {
				flag := when(strings.HasPrefix(rules[k.rule].id, "aws-"), awsKey)
				if flag == 0 {
					flag = secret
				}
				if found&flag != 0 || min(len(s), next+window) <= searched[k.rule] || !strings.EqualFold(s[next:min(len(s), next+len(k.text))], k.text) {
					continue
				}
				searched[k.rule] = min(len(s), next+2*window)
				found |= when(f.matches(k.rule, s[max(0, next-reach):searched[k.rule]]), flag)
			}
		}
	}
	return found
}

func (f *secretFinder) index() {
	f.byStart = map[[2]byte][]keyword{}
	for i, r := range rules {
		for text := range strings.SplitSeq(r.keywords, "|") {
			start := [2]byte{text[0] | 0x20, text[1] | 0x20}
			f.byStart[start] = append(f.byStart[start], keyword{text, i})
		}
	}
}

func (f *secretFinder) matches(i int, s string) bool {
	if f.compiled[i] == nil {
		f.compiled[i] = regexp.MustCompile(rules[i].pattern)
	}
	for _, groups := range f.compiled[i].FindAllStringSubmatch(s, -1) {
		for _, group := range groups[min(1, len(groups)-1):] {
			if shannon(group) >= rules[i].entropy {
				return true
			}
		}
	}
	return false
}
