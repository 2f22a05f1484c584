package flow

import (
	"fmt"
	"slices"

	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

// An Account says what a store may hold. Each version of a contract derives its own,
// and the store keeps a record, of the same form, of all under which it may have been written.
type Account struct {
	Key     *value.Type `cbor:"key"`
	Value   *value.Type `cbor:"value"`
	Label   []string    `cbor:"label"`   // stored atoms, as in Exposure.Atoms
	Sources []string    `cbor:"sources"` // the URLs of the services whose responses can reach it, sorted
}

// Beyond says in words each way in which a store's record goes beyond a. If there
// is none, a covers the record, and only then may a's version use the store.
func (a Account) Beyond(record Account) (differences []string) {
	if !a.Key.Equal(record.Key) {
		differences = append(differences, fmt.Sprintf("its keys are %.200s, not %.200s", record.Key, a.Key))
	}
	if !a.Value.Equal(record.Value) {
		differences = append(differences, fmt.Sprintf("its values are %.200s, not %.200s", record.Value, a.Value))
	}
	if atoms := Uncovered(a.Label, record.Label); len(atoms) > 0 {
		differences = append(differences, fmt.Sprintf("it may hold %.1000s", text.List(atoms)))
	}
	if urls := slices.DeleteFunc(slices.Clone(record.Sources), func(url string) bool { return slices.Contains(a.Sources, url) }); len(urls) > 0 {
		differences = append(differences, fmt.Sprintf("it may hold responses from %.1000s", text.List(urls)))
	}
	return differences
}

// Widen returns the record of a store once a's version has used it. a must cover
// the record, or the store must be new and its record the zero Account.
func (a Account) Widen(record Account) Account {
	return Account{a.Key, a.Value, Union(a.Label, record.Label), sortedSet(a.Sources, record.Sources)}
}
