package flow

import "example.com/cordon/internal/contract"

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
			label.addBeneath(label.addAlong(a.root, itemHops(n.Each, p)))
		case p == n.Each:
			label.addAlong(a.root, elementHops(p))
		case p == n.When && !p.IsBool():
			label.addAlong(a.root, p.Hops)
		default:
			label.addBeneath(label.addAlong(a.root, p.Hops))
		}
	}
	return label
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
