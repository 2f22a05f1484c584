package policy

import (
	"errors"
	"net/netip"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// names maps as browsers do, which admit "_" and "--" because real hosts have them.
var names = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.VerifyDNSLength(true),
	idna.StrictDomainName(false), idna.CheckHyphens(false))

// maxHostText bounds the work of mapping a name. The result is at most 253 bytes.
const maxHostText = 1024

// parseHost returns the one spelling of a DNS name or an IP address.
func parseHost(raw string) (string, error) {
	if inner, ok := strings.CutPrefix(raw, "["); ok {
		inner, ok = strings.CutSuffix(inner, "]")
		addr, err := netip.ParseAddr(inner)
		if !ok || err != nil || !addr.Is6() || addr.Is4In6() || addr.Zone() != "" {
			return "", errors.New("brackets must hold a plain IPv6 address, with no zone")
		}
		return addr.String(), nil
	}
	errName := errors.New("the host must be a DNS name, such as api.example.com, or an IP address")
	if len(raw) > maxHostText || !visible(raw) {
		return "", errName
	}
	host, err := names.ToASCII(strings.TrimSuffix(raw, "."))
	if err != nil || strings.Trim(host, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
		return "", errName
	}
	if again, err := names.ToASCII(host); err != nil || again != host {
		return "", errName
	}
	// Resolvers read 0x7f.1, 0177.0.0.1 and 2130706433 as addresses. No
	// top-level domain starts with a digit.
	last := host[strings.LastIndexByte(host, '.')+1:]
	if last == "" {
		return "", errName
	}
	if last[0] >= '0' && last[0] <= '9' {
		if _, err := netip.ParseAddr(host); err != nil {
			return "", errors.New("write an IPv4 address as four decimal numbers with no leading zeros")
		}
	}
	return host, nil
}

// visible reports whether s is UTF-8 with no spaces, controls or format characters.
func visible(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
}
