package probe

import (
	"net/http"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// askReal sends a call that names a real tool. Its answer is the stop reply or has the code -32020; all else is an error.
func (p *prober) askReal(t task, c call) (answer, error) {
	return p.ask(func() (answer, error) {
		signs, stop := &p.Ledger.signs, p.Ledger.work.calibration.stop
		if signs.suspects[t.target.Label()].inARow > 0 {
			if err := p.awaitCalm(); err != nil {
				return answer{}, err
			}
		}
		a, err := p.send(p.ctx, c)
		// Proxies refuse a repeated header in their own way, and servers a number that is out of range.
		isOwnRefusal := t.kind == repeatedTask && a.code == 0 || t.kind == unsafeIntegerTask && !a.sameAs(stop)
		if isOwnRefusal && a.status == http.StatusBadRequest && !a.result {
			a.code, err = wire.CodeHeaderMismatch, nil
		}
		switch {
		case err != nil:
			return a, err
		case a.result:
			p.Ledger.recordHalt(t.target)
			return a, p.mayHaveRun()
		case a.code == wire.CodeHeaderMismatch:
			signs.answered(t.target)
			return answer{status: a.status, code: a.code}, nil
		case a.sameAs(stop):
			signs.answered(t.target)
			return stop, nil
		}
		return a, p.suspect(t, a)
	})
}

// awaitCalm lets a tool be tried again only once a made-up name gets the stop reply. The pause lets a rate limit recover from that call.
func (p *prober) awaitCalm() error {
	if err := p.confirmCalibration(); err != nil {
		return err
	}
	return p.pause(time.Second)
}

// secondLook is how long made-up names are called before a tool is quarantined, since that lasts until a person acts.
const secondLook = 3 * time.Second

// suspect counts an odd reply against a tool, unless made-up names get it too.
func (p *prober) suspect(t task, a answer) error {
	work, reply, asked := &p.Ledger.work, a.summary(), time.Now()
	err := p.confirmCalibration()
	if a.code != 0 && work.timesHeard(reply, asked) > 0 {
		return noise(reply) // the server is up, and turns everything away
	}
	isExplained := func() bool {
		return work.timesHeard(reply, asked) > 0 || work.timesHeard(reply, asked.Add(-noiseLastsFor)) > 1
	}
	for p.Ledger.signs.suspects[t.target.Label()].isOneShort() && err == nil && !isExplained() && time.Since(asked) < secondLook {
		err = p.confirmCalibration()
	}
	if p.Ledger.signs.suspect(t, reply, isExplained(), time.Now()) {
		work.stall = nil
		return p.mayHaveRun()
	}
	return noise(reply)
}

func (p *prober) mayHaveRun() error {
	p.Outcomes["may_have_run"]++
	p.Probed = true
	return errMayHaveRun
}
