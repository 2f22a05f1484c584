# The tests build a JavaScript component with jco, which needs Node.js 20.19 or later.
jco: tools/jco/node_modules/.package-lock.json

tools/jco/node_modules/.package-lock.json: tools/jco/package-lock.json
	cd tools/jco && npm ci --no-audit --no-fund
	touch $@
