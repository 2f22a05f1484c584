package page

import (
	"fmt"
	"slices"
	"strings"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/explain"
	"example.com/cordon/internal/flow"
)

// A drawing has one layer for each step, from top to bottom in the order in
// which they run. A step's input is above it, its services are to its right,
// and values pass between steps on the left. So no line crosses a box, and the
// width suits a phone whatever the contract.
type drawing struct {
	Width, Height, Border int // Border is where the caller's machine ends
	Steps, Omitted        int
	Boxes                 []box
	Arrows                []arrow
}

type box struct {
	Class      string
	X, Y, W, H int
	Lines      []line
}

type line struct {
	Class, Text string
	X, Y        int
}

type arrow struct {
	Path   string
	TwoWay bool
}

// The layout, in the drawing's units.
const (
	stepX, stepWidth       = 40, 190
	serviceX, serviceWidth = 262, 138
	charWidth, lineHeight  = 7, 15 // enough for an 11px monospace font
	padding, gap           = 6, 18

	maxSteps, maxInputs, maxServices = 40, 4, 3
)

// draw lays out f in at most budget steps. Of a long function it draws the
// steps that call or feed a service. If those are too many it returns nil.
func draw(f *flow.Function, budget int) *drawing {
	steps := f.Order
	if len(steps) > maxSteps {
		for len(steps) > 0 && !steps[len(steps)-1].Outward() {
			steps = steps[:len(steps)-1]
		}
	}
	if len(steps) == 0 || len(steps) > min(maxSteps, budget) {
		return nil
	}
	d := &drawing{Width: serviceX + serviceWidth + 2, Height: 28, Border: (stepX + stepWidth + serviceX) / 2, Steps: len(steps), Omitted: len(f.Order) - len(steps)}
	outward := feeders(steps)
	placed := map[*contract.Node]box{}
	for _, step := range steps {
		b := d.layer(step.Paths(), outward[step.Node], placed, "step", line{Class: "name", Text: step.Name}, line{Class: "note", Text: caption(f, step)})
		placed[step.Node] = b
		d.services(f, step, b)
	}
	if d.Omitted == 0 && len(f.Returns) > 0 {
		d.layer(f.Returns, false, placed, "result", line{Class: "name", Text: "result"}, line{Class: "note", Text: "returned to you"})
	}
	return d
}

// feeders returns the steps whose input can reach a service or a store.
func feeders(steps []flow.Step) map[*contract.Node]bool {
	outward := map[*contract.Node]bool{}
	for _, step := range slices.Backward(steps) {
		if outward[step.Node] = outward[step.Node] || step.Outward(); outward[step.Node] {
			for _, p := range step.Paths() {
				outward[p.Step] = true
			}
		}
	}
	return outward
}

func caption(f *flow.Function, step flow.Step) string {
	if explain.Padded(f, step) {
		return explain.Kind(step) + ", padded"
	}
	return explain.Kind(step)
}

// layer adds a box that reads paths, below those already placed.
func (d *drawing) layer(paths []*contract.Path, outward bool, placed map[*contract.Node]box, class string, lines ...line) box {
	var inputs []string
	for _, p := range paths {
		if p.Root != contract.FromStep {
			inputs = append(inputs, p.Text)
		}
	}
	slices.Sort(inputs)
	if inputs = slices.Compact(inputs); len(inputs) > 0 {
		var shown []line
		for _, input := range inputs[:min(len(inputs), maxInputs)] {
			shown = append(shown, line{Text: input})
		}
		if len(inputs) > maxInputs {
			shown = append(shown, line{Class: "note", Text: fmt.Sprintf("and %d more", len(inputs)-maxInputs)})
		}
		tone := "local" // not "kept": another step may send the same field
		if outward {
			tone = "sent"
		}
		b := d.box(tone, stepX, d.Height, stepWidth, shown...)
		d.Arrows = append(d.Arrows, arrow{Path: fmt.Sprintf("M%d %dv%d", stepX+stepWidth/2, b.Y+b.H, gap-1)})
		d.Height += b.H + gap
	}
	b := d.box(class, stepX, d.Height, stepWidth, lines...)
	d.Height += b.H + gap
	linked := map[*contract.Node]bool{}
	for _, p := range paths {
		if from := placed[p.Step]; p.Root == contract.FromStep && !linked[p.Step] {
			linked[p.Step] = true
			start, end := from.Y+from.H-10, b.Y+12
			lane := stepX - min(16+(end-start)/24, stepX-2) // a longer arrow swings wider
			d.Arrows = append(d.Arrows, arrow{Path: fmt.Sprintf("M%d %dH%dq-6 0-6 6V%dq0 6 6 6H%d", stepX, start, lane+6, end-6, stepX-1)})
		}
	}
	return b
}

// services adds a step's services, beside its box.
func (d *drawing) services(f *flow.Function, step flow.Step, beside box) {
	y := beside.Y
	for i, service := range step.Services[:min(len(step.Services), maxServices+1)] {
		column := slices.IndexFunc(f.Exposures, func(e flow.Exposure) bool { return e.URL == service.URL })
		lines := []line{{Class: "name", Text: "Service " + letter(column)}, {Text: service.Parsed.Authority()}}
		if i == maxServices {
			lines = []line{{Text: fmt.Sprintf("and %d more", len(step.Services)-i)}}
		}
		b := d.box("sent", serviceX, y, serviceWidth, lines...)
		path := fmt.Sprintf("M%d %dH%dV%dH%d", stepX+stepWidth+1, beside.Y+beside.H/2, d.Border+4, b.Y+min(b.H, beside.H)/2, serviceX-1)
		d.Arrows = append(d.Arrows, arrow{path, true})
		y += b.H + padding
		d.Height = max(d.Height, y+padding)
	}
}

// box adds a box as high as its text needs.
func (d *drawing) box(class string, x, y, width int, lines ...line) box {
	b := box{Class: class, X: x, Y: y, W: width, H: padding}
	for _, l := range lines {
		for _, part := range wrap(l.Text, (width-2*padding)/charWidth) {
			b.H += lineHeight
			b.Lines = append(b.Lines, line{l.Class, part, x + width/2, y + b.H - 4})
		}
	}
	b.H += padding
	d.Boxes = append(d.Boxes, b)
	return b
}

// wrap breaks a name, which is ASCII, into lines, before a dot where it can.
// Only what is longer than any host is cut: a host's end says whose it is.
func wrap(s string, width int) (lines []string) {
	const longest = 280
	if len(s) > longest {
		s = s[:longest] + "..."
	}
	for len(s) > width {
		cut := strings.LastIndexByte(s[:width+1], '.')
		if cut < width/3 {
			cut = width
		}
		lines, s = append(lines, s[:cut]), s[cut:]
	}
	return append(lines, s)
}
