package api

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nextid-project/nextid/internal/command"
)

// An object is a part of an OpenAPI document, whose values are of many types.
type object = map[string]any

// OpenAPI describes the routes under /v1, and each command that they can run, in OpenAPI 3.1.
func OpenAPI(commands *command.Registry) []byte {
	paths := object{commandsPath: object{"post": commandsOperation(commands)}}
	for _, s := range shortcuts(commands) {
		paths[s.path] = object{"get": s.operation()}
	}
	document, _ := json.MarshalIndent(object{ // It holds only what JSON can.
		"openapi": "3.1.0",
		"info": object{
			"title": "nextid", "version": "1",
			"description": "IDs that are never given twice, and nextid's other commands. No answer may be cached.",
		},
		"security": []object{{}, {"basic": []string{}}, {"bearer": []string{}}},
		"paths":    paths,
		"components": object{
			"securitySchemes": object{
				"basic":  object{"type": "http", "scheme": "basic", "description": "A user and its password."},
				"bearer": object{"type": "http", "scheme": "bearer", "description": "The default user's password."},
			},
			"schemas": object{
				"Bytes": objectOf(object{"$base64": object{"type": "string", "contentEncoding": "base64"}}),
				"Word":  object{"oneOf": []object{ofType("string"), ofType("number"), reference("Bytes")}},
				"Error": objectOf(object{
					"error": objectOf(object{"code": ofType("string"), "message": ofType("string")}),
				}),
			},
		},
	}, "", "  ")
	return append(document, '\n')
}

func (s *shortcut) operation() object {
	var parameters []object
	for _, p := range s.parameters {
		parameters = append(parameters, object{
			"name": p.name, "in": "query", "required": p.isRequired(), "schema": schemaOf(p.Arg),
		})
	}
	value := object{"type": "string", "description": "An ID. Only with format=INT is one below 2^53 a number."}
	if s.isList {
		value = object{"type": "array", "items": value}
	}
	return object{
		"operationId": s.FullName,
		"summary":     s.Summary,
		"description": strings.TrimSpace("`" + s.Usage() + "` " + s.Details),
		"parameters":  parameters,
		"responses":   responses(s.field, value),
	}
}

func schemaOf(arg *command.Arg) object {
	switch {
	case arg.Kind == command.Choice:
		return object{"type": "string", "enum": arg.Choices}
	case arg.Kind != command.Integer && arg.Kind != command.UnixMs:
		return ofType("string")
	case arg.Min == 0 && arg.Max == 0:
		return object{"type": "integer", "format": "int64"}
	}
	return object{"type": "integer", "format": "int64", "minimum": arg.Min, "maximum": arg.Max}
}

func commandsOperation(commands *command.Registry) object {
	var list strings.Builder
	for _, cmd := range commands.All() {
		if cmd.Run != nil && !cmd.NeedsConnection() && !cmd.Access.IsForPeers() {
			fmt.Fprintf(&list, "- `%s` %s\n", cmd.Usage(), cmd.Summary)
		}
	}
	words := object{"type": "array", "minItems": 1, "items": reference("Word"), "examples": [][]string{{"NEXTID"}}}
	result := object{
		"description": "The reply. An integer of 2^53 or more is a string, and what is not UTF-8 is Bytes.",
	}
	return object{
		"operationId": "command",
		"summary":     "Runs one command, given as an array of its words.",
		"description": list.String(),
		"requestBody": object{"required": true, "content": content(words)},
		"responses":   responses("result", result),
	}
}

func responses(field string, value object) object {
	codes := map[int][]string{}
	for _, code := range slices.Sorted(maps.Keys(statuses)) {
		codes[statuses[code]] = append(codes[statuses[code]], string(code))
	}
	failure := content(reference("Error"))
	all := object{
		"200":     object{"description": "The command's reply.", "content": content(objectOf(object{field: value}))},
		"default": object{"description": "Any other error. The other codes of commands have 409.", "content": failure},
	}
	for status, names := range codes {
		all[strconv.Itoa(status)] = object{"description": strings.Join(names, " or "), "content": failure}
	}
	return all
}

func ofType(name string) object    { return object{"type": name} }
func reference(name string) object { return object{"$ref": "#/components/schemas/" + name} }
func content(schema object) object { return object{jsonType: object{"schema": schema}} }

func objectOf(properties object) object {
	return object{"type": "object", "properties": properties, "required": slices.Sorted(maps.Keys(properties))}
}
