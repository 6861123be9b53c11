package main

func (t *tour) showPolicy() {
	heading("A cluster policy against destructive tools, first as an audit")
	t.kubectl("apply -f config/samples/policy-no-destructive-tools.yaml")
	t.kubectl("wait mcppol/no-destructive-tools --for=jsonpath='{.status.backends}'=4")
	t.kubectl("get mcppol", "Audit")
	t.kubectl("mcpadmit why -A", "Audit mode would exclude", "cancel_job")

	heading("The same policy, enforced")
	t.kubectl(`patch mcppol no-destructive-tools --type merge -p '{"spec":{"mode":"Enforce"}}'`)
	t.kubectl("wait mcpbe --all --for=jsonpath='{.status.policies[0].mode}'=Enforce")
	t.kubectl("mcpadmit why jobs cancel_job", "is excluded", "PolicyViolation")
	t.kubectl("get mcpbe")
}
