package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
)

const (
	assumedLife  = 10 * time.Minute // of a token that states none
	shortestLife = time.Second
	// lookEvery bounds a sleep, which does not count the time that the machine is suspended.
	lookEvery   = 10 * time.Second
	maxPause    = time.Minute // after a renewal that failed
	maxTokenLen = 64 << 10
)

// tokens are one account's. Every Network of the process that has the account shares
// them, since a server that rotates refresh tokens accepts each only once.
type tokens struct {
	header atomic.Pointer[string] // so that no request waits for a renewal

	mu      sync.Mutex
	config  clientcredentials.Config // which remembers how the server wants the secret
	rotated string
	due     time.Time // by the wall clock
}

var accounts sync.Map

func tokensFor(key string) *tokens {
	t, _ := accounts.LoadOrStore(key, new(tokens))
	return t.(*tokens)
}

// A renewal is the goroutine that keeps a login's token fresh.
type renewal struct {
	mu    sync.Mutex
	ended chan struct{} // nil until it starts
}

// Close ends the renewal of tokens.
func (n *Network) Close() {
	n.cancel()
	for _, l := range n.logins {
		l.mu.Lock()
		if l.ended != nil {
			<-l.ended
		}
		l.mu.Unlock()
	}
}

// logIn gets the first token. From then on only the clock renews it: a renewal
// on use, or after a 401, would tell the token's server what a task had done.
func (n *Network) logIn(ctx context.Context, l *login) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended != nil {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(n.ctx, cancel)()
	wait, err := n.renewIfDue(ctx, l)
	if err == nil {
		l.ended = make(chan struct{})
		go n.keepFresh(l, wait)
	}
	return err
}

func (n *Network) keepFresh(l *login, wait time.Duration) {
	defer close(l.ended)
	var pause time.Duration
	for sleep(n.ctx, wait) {
		var err error
		if wait, err = n.renewIfDue(n.ctx, l); err == nil {
			pause = 0
			continue
		}
		if pause == 0 && n.ctx.Err() == nil {
			n.notice("warning: %v; the old token stays in use until a renewal succeeds", err)
		}
		pause = min(max(2*pause, time.Second), maxPause)
		wait = pause
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// renewIfDue replaces a token that has had half its life, and returns when to look again.
func (n *Network) renewIfDue(ctx context.Context, l *login) (time.Duration, error) {
	t := l.tokens
	t.mu.Lock()
	defer t.mu.Unlock()
	if !time.Now().Before(t.due) {
		token, err := n.exchangeGrant(ctx, l)
		if err != nil {
			return 0, fmt.Errorf("--oauth %s: no token from %s: %w", hostPattern(l.host), l.origin, err)
		}
		life := assumedLife
		if !token.Expiry.IsZero() {
			life = max(time.Until(token.Expiry), shortestLife)
		}
		t.header.Store(new("Bearer " + token.AccessToken))
		t.due = time.Now().Round(0).Add(life / 2)
	}
	return min(time.Until(t.due), lookEvery), nil
}

// exchangeGrant uses the latest refresh token, or without one, the client's credentials alone.
func (n *Network) exchangeGrant(ctx context.Context, l *login) (*oauth2.Token, error) {
	a, t := l.account, l.tokens
	refresh := cmp.Or(t.rotated, a.refresh)
	if refresh == "" && a.refreshFile != "" {
		data, err := text.ReadFile(a.refreshFile, maxTokenLen)
		if refresh = strings.TrimSpace(string(data)); refresh == "" {
			return nil, fault.Invalid("the file of the refresh token: %w", cmp.Or(err, errors.New("it is empty")))
		}
	}
	t.config.ClientID, t.config.ClientSecret, t.config.Scopes = a.id, a.secret, strings.Fields(a.scope)
	if refresh != "" {
		t.config.EndpointParams = url.Values{"grant_type": {"refresh_token"}, "refresh_token": {refresh}}
	}
	token, err := n.askForToken(ctx, l)
	if err != nil {
		return nil, err
	}
	if refresh != "" && token.RefreshToken != refresh {
		n.keepRotated(l, token.RefreshToken)
	}
	if !httpguts.ValidHeaderFieldValue(token.AccessToken) {
		return nil, errors.New("its token has a character that a header cannot carry")
	}
	return token, nil
}

// keepRotated puts a new refresh token in the caller's file, or else in memory.
func (n *Network) keepRotated(l *login, refresh string) {
	err := errors.New("name a file for it in " + envPrefix + "REFRESH_TOKEN_FILE")
	if path := l.account.refreshFile; path != "" {
		if err = store.WriteFile(path, 0o600, []byte(refresh+"\n")); err == nil {
			l.tokens.rotated = ""
			return
		}
	}
	if l.tokens.rotated == "" {
		n.notice("warning: %s replaced your refresh token, and the new one lasts only as long as this process: %v", l.origin, err)
	}
	l.tokens.rotated = refresh
}

// askForToken has connections of its own. The caller chose the token URL, so its address is not checked.
func (n *Network) askForToken(ctx context.Context, l *login) (token *oauth2.Token, err error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	to := l.destination(n)
	direct, first := to.routed || n.proxy == nil || local(to.at.Host()), to.at
	if !direct {
		first = n.proxy.at
	}
	p := &Plan{network: n, callers: map[string]answer{first.Host(): lookup(ctx, n.callerNames, first.Host())}}
	if to.at.Scheme() == policy.HTTPS {
		if p.roots, err = n.roots(); err != nil {
			return nil, err
		}
	}
	s := p.Open(Limits{Connections: 1}, nil)
	defer s.Close()
	client := &http.Client{Transport: s.newTransport(pool{routed: direct}, p.roots),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	config := &l.tokens.config
	config.TokenURL = strings.TrimSuffix(to.at.Scheme()+"://"+to.at.Authority()+to.path+"?"+l.url.RawQuery, "?")
	token, err = config.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // whose own text may echo the secret
		status := refusal.Response.StatusCode
		if err = errors.New(strings.TrimSpace(fmt.Sprintf("it answered %d %.40s", status, text.Escape(refusal.ErrorCode)))); !transient(status) {
			err = fault.Refused("%w", err)
		}
	}
	return token, err
}
