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

// A Store is one that a run can use, with what it may hold by that contract's account.
type Store struct {
	Store string   `json:"store"`
	Puts  bool     `json:"puts"` // whether the run can write to it
	Atoms []string `json:"atoms,omitempty"`
	// TimingReveals are the further atoms that, with open timing, the time of a put could reveal.
	TimingReveals []string `json:"timing_reveals,omitempty"`
	// RelayedFrom are the services whose answers it may hold.
	RelayedFrom []string `json:"relayed_from,omitempty"`
}
