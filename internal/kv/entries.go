package kv

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"math"
	"time"

	"go.etcd.io/bbolt"

	"example.com/cordon/internal/value"
)

// The buckets of a store's file. A key is kept only as its SHA-256, and a time as big-endian Unix milliseconds.
var (
	metaBucket    = []byte("meta")    // has recordKey; its sequence is the size of the entries
	entriesBucket = []byte("entries") // key -> expiry, value; its sequence is their number
	expiryBucket  = []byte("expiry")  // expiry, key -> nothing
	recordKey     = []byte("record")
)

const (
	never   = math.MaxInt64
	timeLen = 8
	// overhead is what an entry counts for, beyond its value.
	overhead = sha256.Size + timeLen
)

// entries are those of a store, in one transaction at one moment.
type entries struct {
	meta, byKey, byExpiry *bbolt.Bucket
	now                   time.Time
}

func entriesOf(tx *bbolt.Tx) entries {
	return entries{tx.Bucket(metaBucket), tx.Bucket(entriesBucket), tx.Bucket(expiryBucket), time.Now()}
}

func hash(key value.Value) []byte {
	sum := sha256.Sum256(key)
	return sum[:]
}

func expiry(stamped []byte) int64 { return int64(binary.BigEndian.Uint64(stamped)) }

func stamp(expiry int64, rest []byte) []byte {
	return append(binary.BigEndian.AppendUint64(nil, uint64(expiry)), rest...)
}

func (e entries) size() int64 { return int64(e.meta.Sequence()) }

// get returns nil if the key has no entry, or one that has expired.
func (e entries) get(key []byte) value.Value {
	entry := e.byKey.Get(key)
	if entry == nil || expiry(entry) <= e.now.UnixMilli() {
		return nil
	}
	return bytes.Clone(entry[timeLen:])
}

// growth returns by how much v would add to the size.
func (e entries) growth(key []byte, v value.Value) int64 {
	if entry := e.byKey.Get(key); entry != nil {
		return int64(len(v) - len(entry[timeLen:]))
	}
	return int64(overhead + len(v))
}

func (e entries) put(key []byte, v value.Value, ttl time.Duration) error {
	err, expires := e.remove(key), int64(never)
	if ttl > 0 {
		expires = e.now.Add(ttl).UnixMilli()
		err = errors.Join(err, e.byExpiry.Put(stamp(expires, key), nil))
	}
	return errors.Join(err, e.byKey.Put(key, stamp(expires, v)), e.count(1, len(v)))
}

func (e entries) remove(key []byte) error {
	entry := e.byKey.Get(key)
	if entry == nil {
		return nil
	}
	return errors.Join(e.byExpiry.Delete(stamp(expiry(entry), key)), e.count(-1, len(entry[timeLen:])), e.byKey.Delete(key))
}

func (e entries) count(n, length int) error {
	return errors.Join(e.byKey.SetSequence(e.byKey.Sequence()+uint64(n)), e.meta.SetSequence(uint64(e.size()+int64(n*(overhead+length)))))
}

// expire removes up to so many of the entries that have expired, and counts them.
func (e entries) expire(most int) (int, error) {
	var keys [][]byte
	c := e.byExpiry.Cursor()
	for k, _ := c.First(); k != nil && len(keys) < most && expiry(k) <= e.now.UnixMilli(); k, _ = c.Next() {
		keys = append(keys, bytes.Clone(k[timeLen:]))
	}
	for _, key := range keys {
		if e.byKey.Get(key) == nil {
			panic("an expiry has no entry") // which open reports as damage
		}
		if err := e.remove(key); err != nil {
			return 0, err
		}
	}
	return len(keys), nil
}
