package app

import "example.com/cordon/internal/author"

// Init makes a new project in dir.
func (a *App) Init(dir string) error { return author.Init(dir) }
