package screen

import "strings"

// fileTypes are endings, as in logo@2x.png, that are no top-level domain.
var fileTypes = setOf("png jpg jpeg gif svg webp js css json service socket")

func findEmails(s string) flags {
	for i := 0; ; {
		n := strings.IndexByte(s[i:], '@')
		if n < 0 {
			return 0
		}
		i += n + 1
		last := at(s, i-2)
		if last == '"' || oneOf(last, "_-+") {
			last = at(s, i-3)
		}
		if !isWordByte(last) && !isDigit(last) && last != '_' {
			continue
		}
		host := s[i : i+span(s[i:], func(c byte) bool { return isWordByte(c) || isDigit(c) || c == '.' || c == '-' })]
		if strings.HasSuffix(s[:i], "git@") && at(s, i+len(host)) == ':' {
			continue
		}
		host = strings.TrimRight(host, ".-")
		if fileTypes[host[strings.LastIndexByte(host, '.')+1:]] {
			continue
		}
		// Any label after the first may be the last: text can follow without a space.
		_, rest, _ := strings.Cut(host, ".")
		version := at(host, 0) == 'v' && isDigit(at(host, 1)) && isDigit(at(rest, 0))
		for label := range strings.SplitSeq(rest, ".") {
			if span(label, isWordByte) >= 2 && !version {
				return email
			}
		}
	}
}

// findLogins finds private keys, and passwords in URLs.
func findLogins(s string) flags {
	found := when(strings.Contains(s, "PRIVATE KEY-----") || strings.Contains(s, "PRIVATE KEY BLOCK-----") || strings.Contains(s, "PuTTY-User-Key-File-"), secret)
	for {
		var ok bool
		if _, s, ok = strings.Cut(s, "://"); !ok {
			return found
		}
		n := span(s, func(c byte) bool { return c > ' ' && !oneOf(c, `/@"`) })
		if _, password, _ := strings.Cut(s[:n], ":"); at(s, n) == '@' && !isPlaceholder(password) {
			return found | credential
		}
	}
}
