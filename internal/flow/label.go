package flow

import (
	"slices"

	"example.com/cordon/internal/contract"
)

// label returns all that a step's args, when and each reveal of the input.
// labels holds those of the steps that it reads, by index.
func (a *atoms) label(n *contract.Node, labels []*set) *set {
	label := &set{}
	for _, p := range n.Paths() {
		switch {
		case p.Root == contract.FromStep:
			label.union(labels[p.Step.Index])
		case p.Root == contract.FromItem && n.Each.Root == contract.FromStep:
			// n.Each has added that step's whole label.
		case p.Root == contract.FromItem:
			a.addValue(label, p, itemHops(n.Each, p))
		case p == n.Each:
			label.addAlong(a.root, elementHops(p))
		case p == n.When && !p.IsBool():
			label.addAlong(a.root, p.Hops)
		default:
			a.addValue(label, p, p.Hops)
		}
	}
	return label
}

// addValue adds what the value of p reveals, given its hops from the input.
func (a *atoms) addValue(label *set, p *contract.Path, hops []contract.Hop) {
	end := label.addAlong(a.root, hops)
	if !p.View.Whole() {
		end = a.view(end, p)
	}
	label.addBeneath(end)
}

// view returns the atom of p's view of a leaf, and numbers it if it is new.
func (a *atoms) view(leaf *part, p *contract.Path) *part {
	word := "|" + p.View.String()
	if i := slices.IndexFunc(a.views, func(v *part) bool { return v.parent == leaf && v.word == word }); i >= 0 {
		return a.views[i]
	}
	v := a.add(leaf, word, p.Leaf)
	v.reads = &set{}
	v.reads.addBeneath(leaf)
	for _, words := range p.Words {
		v.reads.addBeneath(v.reads.addAlong(a.root, words.Hops))
	}
	a.views = append(a.views, v)
	return v
}

// elementHops returns the hops from the input to an element of each. A path
// with [] in it has already gone into its list.
func elementHops(each *contract.Path) []contract.Hop {
	hops := each.Hops[:len(each.Hops):len(each.Hops)]
	if each.Count(contract.Every) == 0 {
		return append(hops, contract.Hop{Op: contract.Every})
	}
	return hops
}

// itemHops rewrites a path from item as one from the input: item.x is EACH[].x.
// Each [] of EACH after its first makes item one more list, so p's leading []s
// go into those lists again, and are dropped.
func itemHops(each, p *contract.Path) []contract.Hop {
	again := min(max(each.Count(contract.Every)-1, 0), len(p.Hops))
	return append(elementHops(each), p.Hops[again:]...)
}
