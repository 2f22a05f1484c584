# A full test validates the server's OpenAPI document, and generates a TypeScript client from it.
openapi: tools/openapi/node_modules/.package-lock.json

tools/openapi/node_modules/.package-lock.json: tools/openapi/package-lock.json
	cd tools/openapi && npm ci --no-audit --no-fund
	touch $@
