package screen

import (
	"regexp"
	"slices"
)

// A diagnosis or a drug is private as someone's, and not as the label of a group.

// measures are the words that head a figure about a group.
var measures = setOf(`n count counts total totals sum mean avg average median min max std sd percent percentage pct share rate
	proportion freq frequency prevalence patients people cases records rows top most common commonest unique distinct missing`)

func namesSubject(name string) bool {
	name = squash(name)
	return name == "name" || personColumns[name] || idColumns[name]
}

// aboutSomeone reports whether a row under these names is one person's.
func aboutSomeone(names, row []string) bool {
	figure := func(cell string) bool { return count(cell, isDigit) > 0 && count(cell, isLetter) == 0 }
	return slices.ContainsFunc(names, namesSubject) ||
		len(row) > 1 && !slices.ContainsFunc(row, figure) && !slices.ContainsFunc(names, measures.anyIn)
}

var (
	keyPattern    = regexp.MustCompile(`(\w+)["'*]* ?[:=]|<(\w+)>`)
	figurePattern = regexp.MustCompile(`[:=(,>]\s*\d`)
)

// labelsGroup reports whether the value at s[start] comes with a figure, and with nobody's name.
func labelsGroup(s string, start int) bool {
	near, aged := s[max(0, start-120):min(len(s), start+120)], false
	for _, key := range keyPattern.FindAllStringSubmatch(near, -1) {
		name := key[1] + key[2]
		if namesSubject(name) {
			return false
		}
		aged = aged || squash(name) == "age"
	}
	return measures.anyIn(near) || !aged && figurePattern.MatchString(s[start:min(len(s), start+80)])
}
