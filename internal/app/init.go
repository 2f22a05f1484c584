package app

import "example.com/cordon/internal/author"

// Init makes a new project in dir, in "go" or "js".
func (a *App) Init(dir, language string) error { return author.Init(dir, language) }
