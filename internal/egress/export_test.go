package egress

// Dial is what a transport calls, which it may do after its request has gone.
var Dial = (*Session).dial
