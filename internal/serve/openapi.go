package serve

import (
	"encoding/json"
	"math"
	"net/http"
	"strconv"
	"strings"
)

type object = map[string]any

// openAPI describes the functions that are endorsed now. It is each call's own check that enforces a revocation.
func (s *Server) openAPI(w http.ResponseWriter) {
	word := object{"type": "string"}
	run := object{"type": "string", "description": "The run's name in the log."}
	var names []string
	meanings := map[int][]string{}
	for _, k := range kinds {
		names, meanings[k.status] = append(names, k.name), append(meanings[k.status], k.name+": "+k.meaning)
	}
	failure := record(object{"run": run, "error": record(object{
		"kind": object{"type": "string", "enum": names}, "message": word, "retry": object{"type": "boolean"},
		"step": word, "service": word, "status": object{"type": "integer"},
	}, "kind", "message", "retry")}, "error")
	failures := object{}
	for status, meaning := range meanings {
		response := object{"description": strings.Join(meaning, " "), "content": asJSON(object{"$ref": "#/components/schemas/Error"})}
		if status == kinds[busy].status {
			response["headers"] = object{"Retry-After": object{"schema": object{"type": "integer"}}}
		}
		failures[strconv.Itoa(status)] = response
	}

	paths := object{}
	for path, f := range s.functions {
		if f.leftOut != nil || f.Check() != nil {
			continue
		}
		d := f.Describe()
		markWide(d.Input)
		markWide(d.Result)
		responses := object{"200": object{"description": "The function's result.", "content": asJSON(record(object{"result": d.Result, "run": run}, "result", "run"))}}
		for status := range failures {
			responses[status] = object{"$ref": "#/components/responses/" + status}
		}
		paths[path] = object{"post": object{
			"operationId": f.bundle + "_" + f.name, "tags": []string{f.bundle},
			// Indented, it is a block of code, in which Markdown gives a service's URL no meaning.
			"description": "    " + strings.ReplaceAll(strings.TrimSpace(d.Exposure), "\n", "\n    "),
			"parameters":  []object{{"name": "Cordon-Ref", "in": "header", "description": "Your own reference, which goes into the log.", "schema": word}},
			"requestBody": object{"required": true, "content": asJSON(d.Input)},
			"responses":   responses,
		}}
	}
	document, _ := json.Marshal(object{
		"openapi": "3.1.0", "info": object{"title": "Cordon", "version": "1"}, "servers": []object{{"url": "/"}},
		"security": []object{{"bearer": []string{}}, {"key": []string{}}},
		"paths":    paths,
		"components": object{"schemas": object{"Error": failure}, "responses": failures, "securitySchemes": object{
			"bearer": object{"type": "http", "scheme": "bearer"},
			"key":    object{"type": "apiKey", "in": "header", "name": "X-API-Key"},
		}},
	})
	reply(w, http.StatusOK, document)
}

func record(properties object, required ...string) object {
	return object{"type": "object", "properties": properties, "required": required}
}

func asJSON(schema object) object { return object{"application/json": object{"schema": schema}} }

// markWide gives a format to each integer of a schema that needs one: generators otherwise choose 32 bits.
func markWide(schema any) {
	switch schema := schema.(type) {
	case []object:
		for _, part := range schema {
			markWide(part)
		}
	case object:
		for _, part := range schema {
			markWide(part)
		}
		switch most := schema["maximum"]; {
		case schema["type"] != "integer":
		case most == nil && schema["minimum"] != nil:
			schema["format"] = "uint64"
		case most == nil || most == uint64(math.MaxUint32):
			schema["format"] = "int64"
		}
	}
}
