//go:build e2e

// Package e2e tests the real image and charts on a cluster with real pods. Run it with make e2e.
package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

const (
	root = "../../"
	// runLabel keeps the manager away from any MCPBackend that this run has not made.
	runLabel    = "mcpadmit.dev/e2e"
	backendsCRD = "mcpbackends.mcpadmit.dev"
	exportsCRD  = "mcptoolconfigs.toolhive.stacklok.dev"
)

var (
	managerImage = flag.String("manager-image", "", "the archive that make image wrote")

	// runID makes the names of namespaces, image tags and the release unlike any that exist.
	runID = "e2e-" + strings.ToLower(rand.Text()[:6])
	// release is the name of the Helm release, and of its namespace.
	release    = "mcpadmit-" + runID
	registry   = os.Getenv("REGISTRY")
	restConfig *rest.Config
	api        client.WithWatch
	cleanUp    undoList
)

// undoList holds the commands that remove what the run has made.
type undoList struct {
	mutex    sync.Mutex
	commands [][]string
}

func (u *undoList) add(command ...string) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	u.commands = append(u.commands, command)
}

func (u *undoList) run() (err error) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	for _, command := range slices.Backward(u.commands) {
		_, failed := run("", command...)
		err = errors.Join(err, failed)
	}
	u.commands = nil
	return err
}

func TestMain(m *testing.M) {
	flag.Parse()
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	go func() {
		<-interrupts
		fmt.Fprintln(os.Stderr, errors.Join(errors.New("interrupted"), cleanUp.run()))
		os.Exit(1)
	}()

	err := install()
	if err == nil && m.Run() != 0 {
		logs, _ := managerLogs()
		err = fmt.Errorf("tests failed; the manager's log ends with:\n%s", logs[max(0, len(logs)-8000):])
	}
	if err = errors.Join(err, cleanUp.run()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// run returns a command's standard output.
func run(stdin string, command ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	output, err := cmd.Output()
	if err != nil {
		return string(output), fmt.Errorf("%s: %w\n%s%s", strings.Join(command, " "), err, output, &stderr)
	}
	return string(output), nil
}

func managerLogs() (string, error) {
	return run("", "kubectl", "logs", "-n", release, "-l", "app.kubernetes.io/name=mcpadmit", "--tail=-1")
}

func connect() (err error) {
	if os.Getenv("KUBECONFIG") == "" || registry == "" {
		return errors.New("set KUBECONFIG and REGISTRY")
	}
	log.SetLogger(logr.Discard())
	restConfig, err = config.GetConfig()
	scheme := runtime.NewScheme()
	if err = errors.Join(err, clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return err
	}
	api, err = client.NewWithWatch(restConfig, client.Options{Scheme: scheme})
	return err
}

// install follows the README, in a namespace that enforces the restricted Pod Security level.
func install() error {
	if err := connect(); err != nil {
		return err
	}
	for name, archive := range map[string]string{
		"mcpadmit": *managerImage, currentSDK: root + "bin/e2e/go.tar", oldSDK: root + "bin/e2e/gosdk-1.8.tar",
	} {
		if _, err := run("", "skopeo", "copy", fmt.Sprint("--dest-tls-verify=", !servesPlainHTTP()),
			"oci-archive:"+archive, "docker://"+image(name)); err != nil {
			return err
		}
	}
	sessionsAddress, err := createSessionsService()
	if err = errors.Join(err, createNamespace(release), ensureExportsCRD()); err != nil {
		return err
	}
	ownsCRD, err := claimCRD(backendsCRD)
	if err != nil {
		return err
	}
	cleanUp.add("helm", "uninstall", release, "-n", release, "--ignore-not-found")
	_, err = run("", "helm", "install", release, root+"charts/mcpadmit", "-n", release, "--wait", "--timeout=10m",
		"--set=image.repository="+registry+"/mcpadmit,image.tag="+runID,
		"--set=guard.enabled=true,readinessGates.enabled=true,gateways.toolhive.enabled=true",
		fmt.Sprint("--set=crds.enabled=", ownsCRD), "--set-string=watchLabelSelector="+runLabel+"="+runID,
		"--set=allowCIDRs={"+namespaceOf("sessions")+"="+sessionsAddress+"}")
	return err
}

func image(name string) string { return registry + "/" + name + ":" + runID }

// servesPlainHTTP reports a local registry. Any other keeps its TLS verified.
func servesPlainHTTP() bool {
	host, _, _ := strings.Cut(registry, "/")
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+host+"/v2/", nil)
	if err != nil {
		return false
	}
	response, err := (&http.Transport{}).RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// createNamespace fails if the namespace exists, so that nothing of anyone else's is removed with it.
func createNamespace(name string) error {
	manifest := fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s, "+
		"labels: {pod-security.kubernetes.io/enforce: restricted}}}", name)
	if _, err := run(manifest, "kubectl", "create", "-f", "-"); err != nil {
		return err
	}
	cleanUp.add("kubectl", "delete", "namespace", name, "--wait=false")
	return nil
}

// claimCRD reports whether a CRD is missing. Only then is it this run's to install, and to remove.
func claimCRD(name string) (bool, error) {
	found, err := run("", "kubectl", "get", "crd", name, "--ignore-not-found", "-o", "name")
	if err != nil || found != "" {
		return false, err
	}
	cleanUp.add("kubectl", "delete", "crd", name, "--ignore-not-found")
	return true, nil
}

func ensureExportsCRD() error {
	isMissing, err := claimCRD(exportsCRD)
	if !isMissing {
		return err
	}
	standIns, err := os.ReadFile(root + "test/envtest/testdata/stand-in-crds.yaml")
	if err != nil {
		return err
	}
	toolHive, _, _ := strings.Cut(string(standIns), "\n---")
	_, err = run(toolHive, "kubectl", "create", "-f", "-")
	return err
}
