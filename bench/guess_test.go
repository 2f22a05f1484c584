//go:build linux

package bench

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// A trial is a secret bit, and the measures that a service took, such as gaps between requests.
type trial struct {
	bit  int
	seen []float64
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
//
// The earlier trials vote, for each measure, and their log odds are added up.
// So a guess can use a shift either way, or a difference in spread.
func accuracy(trials []trial) float64 {
	known := make([][]sample, len(trials[0].seen)) // for each measure, in order of value
	right := 0
	for _, t := range trials {
		var evidence float64
		for i, value := range t.seen {
			at, _ := slices.BinarySearchFunc(known[i], value, func(s sample, v float64) int { return cmp.Compare(s.value, v) })
			evidence += logOdds(nearest(known[i], at, value)) - logOdds(known[i])
			known[i] = slices.Insert(known[i], at, sample{value, t.bit})
		}
		if (evidence > 0) == (t.bit == 1) {
			right++
		}
	}
	return 100 * float64(right) / float64(len(trials))
}

// A sample is one measure of a trial.
type sample struct {
	value float64
	bit   int
}

// nearest returns the quarter of known that is nearest to value, which belongs at
// index at, or all that equal it if they are more.
func nearest(known []sample, at int, value float64) []sample {
	from, to := at, at
	for to-from < len(known) {
		below, above := math.Inf(1), math.Inf(1)
		if from > 0 {
			below = value - known[from-1].value
		}
		if to < len(known) {
			above = known[to].value - value
		}
		if to-from >= (len(known)+3)/4 && min(below, above) > 0 {
			break
		}
		if below < above {
			from--
		} else {
			to++
		}
	}
	return known[from:to]
}

func logOdds(samples []sample) float64 {
	count := [2]float64{1, 1}
	for _, s := range samples {
		count[s.bit]++
	}
	return math.Log(count[1] / count[0])
}

// chance is how far from 50% the accuracy of so many tosses of a coin is, once in a thousand runs.
func chance(trials int) float64 { return 3.29 * 50 / math.Sqrt(float64(trials)) }

// shift is how much greater the median of a measure is when the bit is set.
func shift(trials []trial, measure int) float64 {
	var by [2][]float64
	for _, t := range trials {
		by[t.bit] = append(by[t.bit], t.seen[measure])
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
				gaps := []float64{random.NormFloat64(), random.NormFloat64()}
				if bit == 1 {
					gaps[c.gap] = gaps[c.gap]*c.spread + c.shift
				}
				trials = append(trials, trial{bit, gaps})
			}
			mean += accuracy(trials) / runs
		}
		if mean < c.least || mean > c.most {
			t.Errorf("%s: guessed %.1f%%, want from %v to %v", c.name, mean, c.least, c.most)
		}
	}
}

func TestGuessFromACountThatRarelyDiffers(t *testing.T) {
	var trials []trial
	random := rand.New(rand.NewPCG(1, 2))
	for _, bit := range shuffledBits(random, 2000) {
		count := 7.0
		if bit == 1 && random.IntN(5) == 0 {
			count++
		}
		trials = append(trials, trial{bit, []float64{0, count}})
	}
	if got := accuracy(trials); got < 57 || got > 63 {
		t.Errorf("guessed %.1f%%, where the best guess gets 60%%", got)
	}
}
