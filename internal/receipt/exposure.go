package receipt

// An Exposure is what one service could learn of a run's input, and where that really goes.
type Exposure struct {
	Service string   `json:"service"`
	Atoms   []string `json:"atoms,omitempty"`
	// TimingReveals are the further atoms that open timing could reveal.
	TimingReveals []string `json:"timing_reveals,omitempty"`
	// RelayedFrom are the services whose answers it could learn of.
	RelayedFrom []string      `json:"relayed_from,omitempty"`
	SentTo      []Destination `json:"sent_to"`
	// TokensFrom get the caller's OAuth credentials, and nothing of the input.
	TokensFrom []Destination `json:"tokens_from,omitempty"`
}

// A Destination is where requests go, after the caller's routes. It has no user name, password or query.
type Destination struct {
	URL   string `json:"url"`
	Route string `json:"route,omitempty"` // the left side of the route that takes them there
	Proxy string `json:"proxy,omitempty"` // that they pass through
}
