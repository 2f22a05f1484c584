package app

// Recheck returns the refusal that a call would meet if the endorsement has ended.
func (c *Caller) Recheck() error { return c.endorsed.Recheck() }
