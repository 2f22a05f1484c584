# Each receipt is a CSV file of lines "what,cents".
set -eu
rate=$(sed 's/.*"rate":\([^,}]*\).*/\1/' /in/args.json)
cat /in/receipts/*.csv | awk -F, -v rate="$rate" '
	{ cents = int($2 * rate + 0.5); total += cents; printf "%-12s %8.2f\n", $1, cents / 100 > "/out/report.txt" }
	END { printf "{\"total-cents\": %d, \"report\": \"/out/report.txt\"}\n", total > "/out/result.json" }'
