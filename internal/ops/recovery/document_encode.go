package recovery

import (
	"maps"
	"slices"
	"strconv"
)

// encode lays a state out as Terraform does. The first object of each resource gives the resource's own fields.
func (d *document) encode() []byte {
	var (
		resources [][]*object
		index     = map[string]int{}
	)
	for _, o := range d.objects {
		i, seen := index[o.resource.address]
		if !seen {
			i, index[o.resource.address], resources = len(resources), len(resources), append(resources, nil)
		}
		resources[i] = append(resources[i], o)
	}
	// A first pass counts the bytes, so that a large state is never copied to make room.
	size := 0
	d.write(resources, func(part []byte) { size += len(part) })
	out := make([]byte, 0, size)
	d.write(resources, func(part []byte) { out = append(out, part...) })
	return out
}

func (d *document) write(resources [][]*object, put func([]byte)) {
	var scratch []byte
	text := func(s string) {
		scratch = append(scratch[:0], s...)
		put(scratch)
	}
	// item starts the i-th member of a list or an object.
	item := func(i int, indent string) {
		text(",\n"[1-min(i, 1):])
		text(indent)
	}
	member := func(i int, indent, name string, v value) {
		item(i, indent)
		put(quoted(name))
		text(": ")
		put(v)
	}
	text("{")
	leading := []string{"version", "terraform_version"}
	for i, name := range leading {
		if v := d.fields[name]; v != nil {
			member(i, "  ", name, v)
		}
	}
	member(1, "  ", "serial", strconv.AppendUint(nil, d.serial, 10))
	member(1, "  ", "lineage", quoted(d.lineage))
	member(1, "  ", "outputs", value("{"))
	for i, name := range slices.Sorted(maps.Keys(d.outputs)) {
		member(i, "    ", name, d.outputs[name])
	}
	text("\n  }")
	member(1, "  ", "resources", value("["))
	for i, objects := range resources {
		item(i, "    ")
		put(objects[0].resource.before)
		text("[")
		for j, o := range objects {
			item(j, "        ")
			put(o.json)
		}
		text("\n      ]")
		put(objects[0].resource.after)
	}
	text("\n  ]")
	for _, name := range slices.Sorted(maps.Keys(d.fields)) {
		if !slices.Contains(leading, name) {
			member(1, "  ", name, d.fields[name])
		}
	}
	text("\n}\n")
}
