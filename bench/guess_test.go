//go:build linux

package bench

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// A trial is a secret bit, and the gaps between requests that a service saw.
type trial struct {
	bit  int
	gaps [2]time.Duration
}

// shuffledBits returns n bits, half of them set.
func shuffledBits(random *rand.Rand, n int) []int {
	bits := random.Perm(n)
	for i := range bits {
		bits[i] %= 2
	}
	return bits
}

// accuracy is the percentage of bits guessed, each from the trials before it.
// Without a leak such guesses are as good as independent tosses of a coin, which
// cross-validated ones are not: over 200 trials they pass 60% once in 500 times.
func accuracy(trials []trial) float64 {
	right := 0
	for i, t := range trials {
		if guess(trials[:i], t.gaps) == t.bit {
			right++
		}
	}
	return 100 * float64(right) / float64(len(trials))
}

// guess has the nearest quarter of the known trials vote, for each gap, and adds
// up the log odds. So it can use a shift either way, or a difference in spread.
func guess(known []trial, gaps [2]time.Duration) int {
	logOdds := func(trials []trial) float64 {
		count := [2]float64{1, 1}
		for _, t := range trials {
			count[t.bit]++
		}
		return math.Log(count[1] / count[0])
	}
	var evidence float64
	for i, gap := range gaps {
		nearest := slices.SortedFunc(slices.Values(known), func(a, b trial) int {
			return cmp.Compare((a.gaps[i] - gap).Abs(), (b.gaps[i] - gap).Abs())
		})
		evidence += logOdds(nearest[:(len(known)+3)/4]) - logOdds(known)
	}
	if evidence > 0 {
		return 1
	}
	return 0
}

// shift is how much longer the median of a gap is when the bit is set.
func shift(trials []trial, gap int) time.Duration {
	var by [2][]time.Duration
	for _, t := range trials {
		by[t.bit] = append(by[t.bit], t.gaps[gap])
	}
	return median(by[1]) - median(by[0])
}

func TestGuess(t *testing.T) {
	for _, c := range []struct {
		name          string
		gap           int
		shift, spread float64 // with the bit set; without, they are 0 and 1
		least, most   float64 // the mean accuracy, where no guess can beat most
	}{
		{"nothing", 0, 0, 1, 48, 52},
		{"later", 0, 1, 1, 64, 70},
		{"sooner, in the other gap", 1, -1, 1, 64, 70},
		{"wider", 0, 0, 3, 68, 75},
		{"far apart", 0, 100, 1, 97, 100},
	} {
		const runs = 50
		random, mean := rand.New(rand.NewPCG(1, 2)), 0.0
		for range runs {
			var trials []trial
			for _, bit := range shuffledBits(random, 200) {
				gaps := [2]float64{random.NormFloat64(), random.NormFloat64()}
				if bit == 1 {
					gaps[c.gap] = gaps[c.gap]*c.spread + c.shift
				}
				trials = append(trials, trial{bit, [2]time.Duration{time.Duration(gaps[0] * 1e6), time.Duration(gaps[1] * 1e6)}})
			}
			mean += accuracy(trials) / runs
		}
		if mean < c.least || mean > c.most {
			t.Errorf("%s: guessed %.1f%%, want from %v to %v", c.name, mean, c.least, c.most)
		}
	}
}
