package image

import (
	"context"
	"errors"
)

// PDF returns a root disk with Poppler and basic fonts. The caller closes it.
func (s *Store) PDF(ctx context.Context) (*Root, error) { return nil, errors.New("no PDF image yet") }
