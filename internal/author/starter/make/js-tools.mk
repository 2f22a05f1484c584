JCO ?= node_modules/.bin/jco
JS_INPUTS = $(wildcard tasks/*.js) node_modules/.package-lock.json

node_modules/.package-lock.json: package.json
	npm install
	touch $@
