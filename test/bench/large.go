package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// paddedTools returns realistic tools whose descriptions bring the list to about that size.
func paddedTools(seed, count, bytes int) string {
	list := realisticTools(seed, count)
	return strings.ReplaceAll(list, `","annotations"`,
		strings.Repeat(" padding", (bytes-len(list))/count/8)+`","annotations"`)
}

// withOneGoodTool makes a list of faulty tools one that can become Ready.
func withOneGoodTool(count int, definition func(i int) string) string {
	tools := []string{mcptest.Plain("good", "")}
	for i := range count {
		tools = append(tools, definition(i))
	}
	return strings.Join(tools, ",")
}

func deepHeaders(i int) string {
	properties := make([]string, 4900)
	for j := range properties {
		properties[j] = fmt.Sprintf(`"%d":{"type":"string","x-mcp-header":"H%d"}`, j, j)
	}
	return fmt.Sprintf(`{"name":"t%d","inputSchema":{"type":"object",%s"properties":{%s}%s}}`,
		i, strings.Repeat(`"properties":{"p":{`, 59), strings.Join(properties, ","), strings.Repeat("}}", 59))
}

// together holds every list back until all have been asked for.
func together(server *fleetServer) *fleetServer {
	var asked atomic.Int64
	all := make(chan struct{})
	server.intercept = func(_ http.ResponseWriter, r *http.Request, request mcptest.Request, _ int) bool {
		if request.Method == "tools/list" && asked.Add(1) == int64(len(server.lists)) {
			close(all)
		}
		if request.Method == "tools/list" {
			select {
			case <-all:
			case <-r.Context().Done():
			}
		}
		return false
	}
	return server
}

func measureLargeListings() error {
	distinct := func(count int, list func(seed int) string) []string {
		lists := make([]string, count)
		for i := range lists {
			lists[i] = list(i)
		}
		return lists
	}
	longName := func(i int) string { return mcptest.Plain(fmt.Sprint(i, strings.Repeat("n", 250_000)), "") }
	for _, c := range []struct {
		work  string
		lists func() []string
	}{
		{
			"24 backends send 31 MiB each", func() []string {
				return slices.Repeat([]string{paddedTools(0, 4900, 31<<20)}, 24)
			},
		},
		{"700 backends send 478 KiB each", func() []string {
			return distinct(700, func(seed int) string { return paddedTools(seed, 400, 478<<10) })
		}},
		{
			"one backend lists 125 tools with 4,900 headers, 60 levels deep", func() []string {
				return []string{withOneGoodTool(125, deepHeaders)}
			},
		},
		{
			"16 backends list 125 tools with names of 250 KB", func() []string {
				return slices.Repeat([]string{withOneGoodTool(125, longName)}, 16)
			},
		},
	} {
		lists := c.lists()
		took, peak, err := start(together(newFleetServer(lists, false)), nil)
		if err != nil {
			return err
		}
		report("Peak memory when "+c.work+", all at once",
			fmt.Sprintf("%.0f MiB, and all Ready in %s", peak, brief(took)),
			fmt.Sprintf("%.0f MiB of lists", mebibytes(lists)))
	}
	return nil
}

// measureStalls times a healthy large backend that comes after others of its size have begun to hold things up.
func measureStalls() error {
	list := paddedTools(0, 2000, 2400<<10)
	for _, c := range []struct {
		work     string
		count    int
		stallsOn string
	}{
		{"40 stall in the middle of theirs", 40, "tools/list"}, {
			"8 such backends hang on their probes", 8, "tools/call",
		},
	} {
		var stalled atomic.Int64
		server := newFleetServer(slices.Repeat([]string{list}, c.count+1), false)
		server.intercept = func(w http.ResponseWriter, r *http.Request, request mcptest.Request, number int) bool {
			if number == c.count || request.Method != c.stallsOn {
				return false
			}
			stalled.Add(1)
			if request.Method == "tools/list" {
				fmt.Fprint(w, `{"result":{"tools":[`, list)
			}
			mcptest.Hang(w, r)
			return true
		}
		if err := withFleet(server, 0, defaults, func(f *fleet) error {
			if err := errors.Join(f.Client.Delete(context.Background(), f.healthy[c.count]),
				f.startManager()); err != nil {
				return err
			}
			if err := cluster.Await(limit, func() error {
				if stalled.Load() < int64(c.count) {
					return errors.New("not all have stalled")
				}
				return nil
			}); err != nil {
				return err
			}
			started := time.Now()
			healthy, err := f.create("healthy", fmt.Sprint(f.url, "/", c.count), defaults)
			if err == nil {
				err = f.awaitReady(healthy)
			}
			report("A new backend with a list of 2.4 MiB to Ready, while "+c.work+"",
				brief(time.Since(started)).String(), "their timeout is 30 s")
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}
