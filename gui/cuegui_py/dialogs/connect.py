"""Asks where the farm is."""

from collections.abc import Callable

from PySide6.QtWidgets import QCheckBox, QDialogButtonBox, QFileDialog, QLineEdit, QWidget

import cuefarm
from cuegui_py.widgets.basics import Label
from cuegui_py.widgets.context import ViewContext
from cuegui_py.widgets.forms import Dialog, Field, Fields

_ADVICE = (
    "Open the client.toml that `cuefarm token create` printed. Typing is enough for a farm on this "
    "machine, or one with a public certificate. To try Cuefarm alone, run `cuefarm demo --gui`."
)


class ConnectDialog(Dialog):
    """Connects the window to a farm, from a client.toml or from a typed address and token."""

    def __init__(self, context: ViewContext, parent: QWidget, trouble: str = "") -> None:
        super().__init__(parent, "Connect to a farm", "Connect", self._try_typed)
        self._context = context
        self.fields = Fields(
            [Field("address", "Address", hint="127.0.0.1:8450"), Field("token", "Token")]
        )
        if isinstance(token := self.fields.inputs["token"], QLineEdit):
            token.setEchoMode(QLineEdit.EchoMode.Password)
        self.remember = QCheckBox("Make it my farm, for the command line too")
        self.remember.setChecked(True)
        browse = self.buttons.addButton(
            "Open a client.toml…", QDialogButtonBox.ButtonRole.ActionRole
        )
        browse.clicked.connect(self._browse)
        self.message.say(trouble, "warn")
        self.lay_out(Label(_ADVICE, "quiet", wraps=True), self.fields, self.remember)

    def try_file(self, path: str) -> None:
        self._try(lambda: cuefarm.connect(config=path))

    def _browse(self) -> None:
        chooser = QFileDialog(self, "Open a client.toml", filter="Farms (*.toml);;All files (*)")
        chooser.setFileMode(QFileDialog.FileMode.ExistingFile)
        chooser.fileSelected.connect(self.try_file)
        chooser.open()

    def _try_typed(self) -> None:
        address, token = self.fields.values().values()
        # Left empty, either would come from the configured farm, whose token is not for another.
        if address and token:
            self._try(lambda: cuefarm.connect(address, token))
        else:
            self.message.say("Fill in both the address and the token.", "bad")

    def _try(self, connect: Callable[[], cuefarm.Farm]) -> None:
        remember = self.remember.isChecked()

        def attempt() -> cuefarm.Farm:
            farm = connect()
            if remember:
                farm.remember()
            return farm

        def failed(error: cuefarm.Error) -> None:
            self.go.setEnabled(True)
            self.message.say(str(error), "bad")

        def connected(farm: cuefarm.Farm) -> None:
            self._context.job.open(None)
            self._context.live.follow(lambda: farm)
            self.accept()

        self.go.setEnabled(False)
        self.message.say("Connecting…", "quiet")
        self._context.live.work(self, attempt, connected, failed)
