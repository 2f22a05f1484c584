package screen

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/xml"
	"errors"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// maxTags is how many elements of a list belong to the record around it. Each later one is a record.
const maxTags = 8

// A level is an object or an array that is open.
type level struct {
	column  string // of the member that is being read
	parent  string // of the level itself
	members int
	list    bool
	element bool // of a list
	within  bool // it is, or is in, such an element
}

// readJSON reads any number of JSON values, and from the first flaw on, lines.
func (r *reader) readJSON(in *bufio.Reader, depth int) (unread error) {
	d := jsontext.NewDecoder(in, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	levels := []level{{}}
	for {
		kind, length := d.StackIndex(d.StackDepth())
		token, err := d.ReadToken()
		if _, flawed := errors.AsType[*jsontext.SyntacticError](err); flawed {
			r.end()
			return errors.Join(unread, r.readLines(bufio.NewReaderSize(io.MultiReader(bytes.NewReader(d.UnreadBuffer()), in), maxLine)))
		} else if errors.Is(err, io.EOF) {
			return unread
		} else if err != nil {
			return err
		}
		l := &levels[len(levels)-1]
		switch k := token.Kind(); {
		case k == '{' || k == '[':
			levels = append(levels, level{column: l.column, parent: l.column, list: k == '[', element: l.list, within: l.list || l.within})
		case k == '}' || k == ']':
			if levels = levels[:len(levels)-1]; len(levels) == 1 || l.element && !levels[len(levels)-1].within {
				r.end()
			}
		case kind == '{' && length%2 == 0:
			r.addName(l, token.String(), len(levels))
		case k == '"' || k == '0':
			if err := r.addScalar(l, token.String(), depth); err != nil {
				unread = err
			}
		default:
			l.members++
		}
	}
}

// addName reads the name of a member, which may be an index or a person's name and not a column's.
func (r *reader) addName(l *level, name string, depth int) {
	if l.column = strconv.Itoa(depth) + ":" + name; isDigit(at(name, 0)) {
		l.column = l.parent
	} else if strings.Contains(name, " ") || count(name, isDigit) >= 3 {
		if len(r.fields) == 0 {
			r.layout, r.prose = l.column, false
		}
		r.add(l.parent+" keys", name)
	}
}

func (r *reader) addScalar(l *level, text string, depth int) error {
	if len(text) >= 64 { // a list<u8>
		if data, err := base64.StdEncoding.DecodeString(text); err == nil && utf8.Valid(data) {
			text = string(data)
		} else if err == nil && len(text) > 128 { // longer than a hash
			return r.readInner(string(data), depth)
		}
	}
	switch l.members++; {
	case strings.Count(text, "\n") > 1:
		return r.readInner(text, depth)
	case l.list && l.element:
		r.addKeyed(l.column+" "+strconv.Itoa(l.members), text)
	case l.list && l.members > 1 && l.members <= maxTags:
		r.add(l.column, text)
	default:
		r.addKeyed(l.column, text)
	}
	return nil
}

// readInner reads a file that is the content of a string.
func (r *reader) readInner(content string, depth int) error {
	inner := reader{record: record{file: r.file}, visit: r.visit, buffers: r.buffers}
	err := inner.read(strings.NewReader(content), depth+1)
	if r.buffers = inner.buffers; err != nil {
		return errors.New("a string in it is not text")
	}
	return nil
}

func (r *reader) readXML(in io.Reader) error {
	d := xml.NewDecoder(in)
	d.Strict, d.Entity = false, xml.HTMLEntity
	d.CharsetReader = func(_ string, in io.Reader) (io.Reader, error) { return in, nil }
	for tag := ""; ; {
		token, err := d.RawToken()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		switch token := token.(type) {
		case xml.StartElement:
			tag = token.Name.Local
			for _, a := range token.Attr {
				r.addKeyed(a.Name.Local, a.Value)
			}
		case xml.CharData:
			if text := bytes.TrimSpace(token); len(text) > 0 {
				r.addKeyed(tag, string(text))
			}
		}
	}
}
