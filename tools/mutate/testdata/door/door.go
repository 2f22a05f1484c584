// Package door is for the tool's test to mutate.
package door

var admitted int

func count() { admitted++ }

func admit(pass string, age int) bool {
	switch pass {
	case "forged", "expired":
		return false
	}
	if age < 0 || age < 18 {
		return false
	}
	count()
	return true
}
