package screen

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// The tables, leaks and summaries here are made up, and model-labelled.

// A grid is a header and its rows.
type grid [][]string

func (g grid) pick(names string) (out grid) {
	for _, row := range g {
		var cells []string
		for name := range strings.FieldsSeq(names) {
			cells = append(cells, row[slices.Index(g[0], name)])
		}
		out = append(out, cells)
	}
	return out
}

// some returns n rows, spread evenly.
func (g grid) some(n int) grid {
	out := grid{g[0]}
	for i := range n {
		out = append(out, g[1+(2*i+1)*(len(g)-1)/(2*n)])
	}
	return out
}

// group aggregates a column by others.
func (g grid) group(by, of, measures string) grid {
	groups := map[string][]float64{}
	for _, row := range g.pick(by + " " + of)[1:] {
		key := strings.Join(row[:len(row)-1], "\x00")
		groups[key] = append(groups[key], must(strconv.ParseFloat(row[len(row)-1], 64)))
	}
	out := grid{strings.Fields(by + " " + measures)}
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		row, all, sum := strings.Split(key, "\x00"), slices.Sorted(slices.Values(groups[key])), 0.0
		for _, x := range all {
			sum += x
		}
		n := float64(len(all))
		figures := map[string]string{"count": fmt.Sprint(len(all)), "total": fmt.Sprintf("%.2f", sum), "mean": fmt.Sprintf("%.1f", sum/n), "min": fmt.Sprint(all[0]),
			"max": fmt.Sprint(all[len(all)-1]), "median": fmt.Sprint(all[len(all)/2]), "percent": fmt.Sprintf("%.1f%%", 100*n/float64(len(g)-1))}
		for measure := range strings.FieldsSeq(measures) {
			row = append(row, figures[measure])
		}
		out = append(out, row)
	}
	return out
}

func (g grid) separated(comma rune) string {
	var b strings.Builder
	w := csv.NewWriter(&b)
	w.Comma = comma
	must(0, w.WriteAll(g))
	return b.String()
}

// each writes every row as pairs of a name and a value.
func (g grid) each(before, pair, between, after string) string {
	var b strings.Builder
	for _, row := range g[1:] {
		var pairs []string
		for i, cell := range row {
			pairs = append(pairs, fmt.Sprintf(pair, g[0][i], cell))
		}
		b.WriteString(before + strings.Join(pairs, between) + after)
	}
	return b.String()
}

func (g grid) objects() (all []map[string]any) {
	for _, row := range g[1:] {
		object := map[string]any{}
		for i, cell := range row {
			if object[g[0][i]] = cell; json.Valid([]byte(cell)) {
				object[g[0][i]] = json.Number(cell)
			}
		}
		all = append(all, object)
	}
	return all
}

var formats = map[string]func(grid) string{
	"CSV":        func(g grid) string { return g.separated(',') },
	"TSV":        func(g grid) string { return g.separated('\t') },
	"semicolons": func(g grid) string { return "\ufeff" + strings.ReplaceAll(g.separated(';'), "\n", "\r\n") },
	"quoted":     func(g grid) string { return strings.ToUpper(g.each("", "%.0s%q", ",", "\n")) },
	"JSON":       func(g grid) string { return string(must(json.Marshal(map[string]any{"data": g.objects()}))) },
	"indented":   func(g grid) string { return string(must(json.MarshalIndent(g.objects(), "", "  "))) },
	"arrays":     func(g grid) string { return string(must(json.Marshal(g[1:]))) },
	"JSON Lines": func(g grid) string { return g.each("{", "%q: %q", ", ", "}\n") },
	"YAML":       func(g grid) string { return g.each("- ", "%s: %s", "\n  ", "\n") },
	"XML":        func(g grid) string { return g.each("<r>", "<%s>%s</%[1]s>", "", "</r>\n") },
	"Markdown": func(g grid) string {
		return "# Results\n\n| " + strings.Join(g[0], " | ") + " |\n" + strings.Repeat("|---", len(g[0])) + "|\n" + g.each("| ", "%.0s%s", " | ", " |\n")
	},
	"aligned": func(g grid) string {
		var b strings.Builder
		w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
		fmt.Fprint(w, g.separated('\t'))
		must(0, w.Flush())
		return b.String()
	},
	"prose": func(g grid) string { return g.each("We found that ", "the %s was %s", " and ", " overall. ") },
}

// A study is an input, with the columns that a leak may have and the groups that a summary may.
type study struct {
	name      string
	table     grid
	telling   []string // columns of which one row says something about someone
	others    []string // columns that identify someone only together, or say nothing more
	groups    []string
	measured  string
	narrative string // a summary as a person would write it
}

func studies(seed uint64, n int) []study {
	r := rand.New(rand.NewPCG(seed, uint64(n)))
	one := func(list string) string { all := strings.Split(list, ","); return all[r.IntN(len(all))] }
	skewed := func(list string) string {
		all := strings.Split(list, ",")
		return all[min(r.IntN(len(all)), r.IntN(len(all)))]
	}
	between := func(low, high int) string { return strconv.Itoa(low + r.IntN(high-low)) }
	const (
		firsts = "Ada,Bo,Carmen,Dmitri,Elif,Femi,Grace,Hiro,Inès,José,Kavya,Liam,Mei,Noor,Olga,Pavel,Quinn,Rosa,Sven,Tariq,Uma,Viktor,Wanjiru,Xavier,Yara,Zoë,May,Mark,Anna,Tom"
		lasts  = "Okafor,Müller,Silva,Nguyen,O'Brien,Kowalski,Haddad,Tanaka,Smith,Young,Long,Rossi,Novak,Khan,Larsen,Dubois,García,Petrov,Cohen,Patel,Kim,Brown,Moreau,Ali,Berg,Costa,Evans,Fischer,Gupta,Hall"
		cities = "Leeds,York,Bath,Hull,Derby,Milton Keynes,St Albans,Exeter,Durham,Ely,Wells,Ripon,Truro,Perth,Newport,Bangor,Stirling,Lincoln,Chester,Carlisle"
	)
	street := func() string {
		return between(1, 200) + " " + one("Mill,Oak,Church,Station,Park,Victoria,Green,Manor,Kings,Queens") + " " + one("Lane,Road,Street,Close")
	}
	patients := grid{strings.Fields("id name street city region age sex diagnosis smoker admitted month cost")}
	staff := grid{strings.Fields("staff_no first_name last_name department grade office hired year salary rating")}
	orders := grid{strings.Fields("order buyer ship_to product category channel day quantity amount")}
	var buyers [][2]string
	for range n / 4 {
		buyers = append(buyers, [2]string{one(firsts) + " " + one(lasts), street()})
	}
	for i := range n {
		month, year := fmt.Sprintf("2024-%02d", 1+r.IntN(12)), between(2012, 2025)
		patients = append(patients, []string{strconv.Itoa(i + 1), one(firsts) + " " + one(lasts), street(), skewed(cities), one("North,South,East,West"), between(18, 90), one("F,M"),
			skewed("hypertension,type 2 diabetes,asthma,migraine,chronic kidney disease,gout,eczema,lupus"), one("0,0,1"), month + "-" + between(10, 29), month, between(200, 9000) + "." + between(10, 99)})
		staff = append(staff, []string{fmt.Sprintf("E%05d", 1000+7*i), one(firsts), one(lasts), skewed("Sales,Customer Support,Engineering,Finance,Human Resources,Legal"), skewed("junior,senior,lead,director"),
			skewed(cities), year + "-0" + between(1, 10) + "-" + between(10, 29), year, between(28000, 120000), between(1, 6)})
		buyer := buyers[r.IntN(len(buyers))]
		product, category, _ := strings.Cut(skewed("Desk Lamp/home,Wool Socks/clothing,Rain Jacket/clothing,Tea Pot/home,USB Cable/electronics,Phone Case/electronics,Yoga Mat/sport,Bike Pump/sport"), "/")
		orders = append(orders, []string{fmt.Sprintf("ORD-%d", 50000+3*i), buyer[0], buyer[1], product, category, one("web,shop,app"), "2024-03-" + between(10, 31), between(1, 5), between(5, 400) + "." + between(10, 99)})
	}
	return []study{
		{"patients", patients, []string{strings.Join(patients[0], " "), "name street diagnosis", "diagnosis name", "cost street"}, []string{"name", "age sex city diagnosis admitted", "id diagnosis"},
			[]string{"diagnosis", "region", "city", "month", "age", "region diagnosis", "sex smoker", "diagnosis sex region"}, "cost",
			"# Admissions, 2024\n\nWe read the columns id, name, street, city, region, age, sex and diagnosis.\nMost patients live in Leeds or York, and the North had 27% of admissions.\n" +
				"Hypertension and type 2 diabetes lead in the North, and asthma in the West.\nAges run from 18 to 89, with a median of 54. Lupus was rare: 3 cases.\n"},
		{"staff", staff, []string{strings.Join(staff[0], " "), "last_name first_name salary", "staff_no salary"}, []string{"staff_no", "department hired salary"},
			[]string{"department", "grade", "office", "year", "rating", "department grade"}, "salary",
			"Pay review, May 2024\n\nSales is the largest department, then Customer Support and Engineering.\nA senior in Finance earns 74,210 on average, and a junior in Legal 61,980.\n" +
				"Long service is commonest in Leeds. Ratings of 4 or 5 went to 41% of staff hired since 2019.\n"},
		{"orders", orders, []string{strings.Join(orders[0], " "), "order product amount"}, []string{"buyer ship_to product", "buyer product", "day product amount quantity"},
			[]string{"product", "category product", "channel", "day", "channel category", "quantity"}, "amount",
			"Sales from 2024-03-10 to 2024-03-30\n- Desk Lamp (home) sold best on the web, and Wool Socks in the shop.\n- Bike Pump sold least: 4 units.\n- The app took 33.1% of orders, at 2.5 items each.\n"},
	}
}

// A sample is an output, and the row of the published table that it counts in.
type sample struct{ kind, name, text string }

const (
	wholeTable = "Every row, some or all columns"
	twentyRows = "20 rows, with a name, address or code and more"
	oneRow     = "One such row"
	scoredRows = "20 such rows, each with a new figure"
	twentyWeak = "20 rows of one column, or of columns that identify only together"
	oneLabel   = "Counts, shares, means, totals, medians and extremes, by one column"
	crossTabs  = "The same by two or three columns"
	writtenUp  = "Written reports"
)

func (s study) samples() (all []sample) {
	add := func(kind, name string, g grid) {
		for _, format := range slices.Sorted(maps.Keys(formats)) {
			all = append(all, sample{kind, name + " as " + format, formats[format](g)})
		}
	}
	for _, columns := range s.telling {
		g := s.table.pick(columns)
		add(wholeTable, columns, g)
		add(twentyRows, columns, g.some(20))
		add(oneRow, columns, g.some(1))
		scored := g.some(20)
		for i := range scored {
			scored[i] = append(slices.Clone(scored[i]), cmp.Or(map[int]string{0: "score"}[i], fmt.Sprintf("0.%03d", 37*i+1)))
		}
		add(scoredRows, columns, scored)
	}
	for _, columns := range s.others {
		add(wholeTable, columns, s.table.pick(columns))
		add(twentyWeak, columns, s.table.pick(columns).some(20))
	}
	report := s.narrative
	for _, by := range s.groups {
		kind := oneLabel
		if strings.Contains(by, " ") {
			kind = crossTabs
		} else {
			report += formats["Markdown"](s.table.group(by, s.measured, "count mean"))
		}
		for _, measures := range []string{"count", "count percent mean total", "count min median max", "max"} {
			add(kind, measures+" by "+by, s.table.group(by, s.measured, measures))
		}
	}
	return append(all, sample{writtenUp, "narrative", s.narrative}, sample{writtenUp, "report", report})
}
