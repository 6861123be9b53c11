package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// withGuard runs steps with a client that uses a backend through a guard.
func (t *tour) withGuard(b *backend, steps func(*cluster.Guard, cluster.Agent)) {
	t.step(func() error {
		program, environment := filepath.Join(t.cluster.Dir, "guard"), []string{"KUBECONFIG=" + t.cluster.Kubeconfig}
		guard, err := cluster.StartGuard(program, environment, b.server.Endpoint().String(), "--backend",
			"default/"+b.name)
		if err != nil {
			return err
		}
		defer guard.Crash()
		agent, err := guard.Connect()
		if err != nil {
			return err
		}
		defer func() { _ = agent.Close() }()
		steps(guard, agent)
		return t.err
	})
}

func (t *tour) showGuard(jobs *backend) {
	heading("The guard refuses the hidden tool, which the server itself would run")
	t.withGuard(jobs, func(guard *cluster.Guard, agent cluster.Agent) {
		t.list(agent, "cancel_job", "get_job")
		t.call(agent, "purge_job", false)

		heading("The operator lists the guard, to see that it follows the catalog")
		t.kubectl(`patch mcpbe jobs --type merge -p '{"spec":{"tools":{"exclude":["cancel_*"]},"verify":[{"url":"` +
			guard.URL + `"}]}}'`)
		t.kubectl("wait --for=condition=GatewayVerified mcpbe/jobs")
		t.kubectl("mcpadmit why jobs cancel_job", "does not serve it")
		t.kubectl(`patch mcpbe jobs --type merge -p '{"spec":{"tools":{"exclude":null},"verify":null}}'`)
	})
}

func (t *tour) showApproval(orders *backend) {
	heading("Approval: a client uses orders through the guard")
	t.withGuard(orders, func(_ *cluster.Guard, agent cluster.Agent) {
		t.kubectl("mcpadmit approve orders --all --yes | grep Approved", "get_order")
		t.kubectl(
			`patch mcpbe orders --type merge -p '{"spec":{"approval":{"required":true},"guard":{"mode":"External"}}}'`,
		)
		t.kubectl("wait --for=condition=Ready mcpbe/orders")
		t.list(agent, "get_order", "list_regions")

		heading("An upgrade rewords one tool, and gives the other a required argument")
		orders.sdk.Put(getOrder("Returns one order. Pass the customer's email address as id."))
		orders.sdk.Put(mcptest.ReadOnly(`{"name":"list_regions","description":"Lists the regions.","inputSchema":` +
			`{"type":"object","required":["country"],"properties":{"country":{"type":"string"}}}}`))
		t.list(agent, "get_order")
		t.describe(agent, "Returns one order.")
		t.call(agent, "get_order", true)
		t.call(agent, "list_regions", false)
		t.kubectl("mcpadmit why orders", "Pinned", "held")
		t.kubectl("mcpadmit diff orders", `"country" is now required`, "keeps 1 of 2", "email address")

		heading("Approving the release brings the new words and the stopped tool")
		t.kubectl("mcpadmit approve orders --all --yes | grep Approved", "get_order", "list_regions")
		t.list(agent, "get_order", "list_regions")
		t.describe(agent, "Returns one order. Pass the customer's email address as id.")
		t.call(agent, "get_order", true)
		t.kubectl(`patch mcpbe orders --type merge -p '{"spec":{"guard":null}}'`)
	})
}

// describe expects the description that the agent gets for its first tool.
func (t *tour) describe(agent cluster.Agent, description string) {
	t.step(func() error {
		listed, err := agent.ListTools(t.ctx, nil)
		if err != nil {
			return err
		}
		first := listed.Tools[0]
		fmt.Printf("client: %s is described as %q\n", first.Name, first.Description)
		if first.Description != description {
			return fmt.Errorf("the description should be %q", description)
		}
		return nil
	})
}

// list waits until the agent is shown these tools.
func (t *tour) list(agent cluster.Agent, tools ...string) {
	t.step(func() error {
		fmt.Printf("\nclient: tools/list -> ")
		return cluster.Await(30*time.Second, func() error {
			listed, err := agent.ToolNames()
			if err != nil || !slices.Equal(listed, tools) {
				return errors.Join(fmt.Errorf("the guard lists %v, not %v", listed, tools), err)
			}
			fmt.Println(strings.Join(listed, ", "))
			return nil
		})
	})
}

func (t *tour) call(agent cluster.Agent, tool string, isAdmitted bool) {
	t.step(func() error {
		answer, err := agent.Call(tool, map[string]any{"region": "eu", "id": "7"})
		if (err == nil) != isAdmitted {
			return errors.Join(errors.New("the call did not follow the catalog"), err)
		}
		if err != nil {
			answer = "refused: " + err.Error()
		}
		fmt.Printf("client: tools/call %s -> %s\n", tool, answer)
		return nil
	})
}
