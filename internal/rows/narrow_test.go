package rows

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"example.com/cordon/internal/value"
)

func TestARowOfSeparatorsCostsLittleAndFailsAlone(t *testing.T) {
	params := recordOf("a", kind(value.String), "b", kind(value.String))
	const size, wide, last = 4 << 20, "line 3: the row has more than", `{"a":"y","b":"z"}`
	commas := strings.Repeat(",", size)
	for _, c := range []struct{ row, first string }{
		{commas + "x", wide},
		{strings.Repeat("x,", size/2), wide},
		{strings.Repeat(`"x",`, size/4), wide},
		{commas, last},
		{`"""` + commas + `",x`, `{"a":"\"` + commas},
	} {
		var before, after runtime.MemStats
		input := "a,b\n5\" nail,\"\n" + c.row + "\r\ny,z\n"
		runtime.ReadMemStats(&before)
		rows, _, err := readAll(params, input)
		runtime.ReadMemStats(&after)
		if err != nil || !strings.HasPrefix(rows[1], c.first) || rows[len(rows)-1] != last {
			t.Errorf("%.20q: %.60q, %v", c.row, rows, err)
		}
		if used := after.TotalAlloc - before.TotalAlloc; used > 60*size {
			t.Errorf("%.20q allocated %d times its size", c.row, used/size)
		}
	}
	if rows, _, err := readAll(params, "a,b\n"+commas+"\"\nno,row\n\"\n"); !strings.Contains(fmt.Sprint(err), "more than") || rows != nil {
		t.Errorf("a cell was taken for a row: %q, %v", rows, err)
	}
}
