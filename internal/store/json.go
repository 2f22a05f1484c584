package store

import (
	"encoding/json"
	"io/fs"

	"example.com/cordon/internal/text"
)

// ReadJSON reads the file at path into v, as text.DecodeJSON does.
func ReadJSON(path string, v any) error {
	data, err := ReadFile(path)
	if err != nil {
		return err
	}
	return text.DecodeJSON(data, v)
}

// WriteJSON replaces path with v as indented JSON, as Write does.
func WriteJSON(path string, perm fs.FileMode, v any) error {
	data, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		return err
	}
	return WriteFile(path, perm, append(data, '\n'))
}
