// Package convert is the guest's half of quarantine.
package convert

import "errors"

// Main converts each file in in/files to a file of the same name in out.
func Main(in, out string) error { return errors.New("quarantine cannot convert yet") }
