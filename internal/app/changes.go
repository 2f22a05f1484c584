package app

import "example.com/cordon/internal/worktree"

// Changes returns the store of what runs did to their work folders.
func (a *App) Changes() *worktree.Store { return worktree.Open(a.home) }
