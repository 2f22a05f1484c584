// Package digest names bytes by their SHA-256.
package digest

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

const prefix = "sha256:"

// A Digest is "sha256:" and 64 lower-case hex digits.
type Digest string

// Of returns the digest of data.
func Of(data []byte) Digest {
	sum := sha256.Sum256(data)
	return FromSum(sum[:])
}

// FromSum returns the digest for a finished SHA-256 sum.
func FromSum(sum []byte) Digest { return Digest(prefix + hex.EncodeToString(sum)) }

// Read returns the digest of all that r yields.
func Read(r io.Reader) (Digest, error) {
	h := sha256.New()
	if _, err := io.Copy(h, r); err != nil {
		return "", err
	}
	return FromSum(h.Sum(nil)), nil
}

// Fill is io.ReadFull that also returns the digest of buf. It hashes each piece while it reads the next.
func Fill(buf []byte, r io.Reader) (Digest, error) {
	const pieceSize = 256 << 10
	pieces, sum := make(chan []byte, len(buf)/pieceSize+1), make(chan Digest, 1)
	go func() {
		h := sha256.New()
		for piece := range pieces {
			h.Write(piece)
		}
		sum <- FromSum(h.Sum(nil))
	}()
	for piece := range slices.Chunk(buf, pieceSize) {
		if _, err := io.ReadFull(r, piece); err != nil {
			close(pieces)
			return "", err
		}
		pieces <- piece
	}
	close(pieces)
	return <-sum, nil
}

// File returns the digest of the file at path.
func File(path string) (Digest, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return Read(f)
}

// Parse accepts the one spelling of a digest.
func Parse(s string) (Digest, error) {
	digits, ok := strings.CutPrefix(s, prefix)
	if !ok || len(digits) != 2*sha256.Size || strings.Trim(digits, "0123456789abcdef") != "" {
		return "", fmt.Errorf(`%.80q is not a digest: want "sha256:" and 64 lower-case hex digits`, s)
	}
	return Digest(s), nil
}

// Hex returns the digits alone.
func (d Digest) Hex() string { return strings.TrimPrefix(string(d), prefix) }

// Short abbreviates d for display. Never compare by it.
func (d Digest) Short() string { return fmt.Sprintf("%.19s", d) }
