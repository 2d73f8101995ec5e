"""The papers' recipes and the peers, as a competent user would write them with the libraries' defaults."""

from itertools import pairwise

import numpy as np
import pandas as pd
import torch
from imblearn.over_sampling import SMOTE
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import SVC
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from xgboost import XGBClassifier

from benchmarks.rolling import rolling_features as rolling_features


def uedsm(X, y, seed):
    clusters = KMeans(2, random_state=seed).fit_predict(X)
    plane = PCA(2).fit_transform(X)
    scores = [1 / (1 + np.linalg.norm(plane[y == 0].mean(0) - plane[clusters == z].mean(0))) for z in (0, 1)]
    overlap = np.flatnonzero((y == 0) & (clusters == np.argmax(scores)))
    dropped = np.random.default_rng(seed).choice(overlap, int(0.75 * len(overlap)), replace=False)
    return SMOTE(random_state=seed).fit_resample(np.delete(X, dropped, 0), np.delete(y, dropped))


def train(net, X, y, loss, epochs):
    optimiser = torch.optim.Adam(net.parameters())
    batches = DataLoader(TensorDataset(X, y), batch_size=32, shuffle=True)
    for _ in range(epochs):
        for inputs, targets in batches:
            optimiser.zero_grad()
            loss(net(inputs), targets).backward()
            optimiser.step()
    return net


class ALDNet:
    def fit(self, X, y, seed=0, epochs=20):
        torch.manual_seed(seed)
        self.scaler = StandardScaler().fit(X)
        X, y = uedsm(self.scaler.transform(X), y, seed)
        sizes, layers = [X.shape[1], 32, 32, 16, 9], []
        for inputs, outputs in pairwise(sizes):
            layers += [nn.Linear(inputs, outputs), nn.Tanh(), nn.Dropout(0.3)]
        net = nn.Sequential(*layers, nn.Linear(9, 1))
        self.net = train(net, torch.tensor(X).float(), torch.tensor(y[:, None]).float(), nn.BCEWithLogitsLoss(), epochs)
        return self

    @torch.no_grad()
    def predict_mean_variance(self, X):
        inputs = torch.tensor(self.scaler.transform(X)).float()
        passes = torch.stack([self.net(inputs).sigmoid() for _ in range(50)])
        return passes.mean(0).numpy().ravel(), passes.var(0).numpy().ravel()


class WindowLSTM(nn.Module):
    """The embosser paper's network, given one window for each row that it labels."""

    def __init__(self, features, outputs):
        super().__init__()
        self.lstm = nn.LSTM(features, 100, 5, batch_first=True, dropout=0.2)
        self.attention = nn.MultiheadAttention(100, 10, batch_first=True)
        self.head = nn.Sequential(nn.Linear(100, 100), nn.ReLU(), nn.Dropout(0.2), nn.Linear(100, outputs))

    def forward(self, windows):
        states = self.lstm(windows)[0]
        return self.head(self.attention(states, states, states, need_weights=False)[0][:, -1])


def long_to_table(path):
    records = pd.read_csv(path, parse_dates=["timestamp"])
    records["timestamp"] = records["timestamp"].dt.ceil("1s")
    table = records.pivot_table(index="timestamp", columns="name", values="value", aggfunc="last")
    return table.asfreq("1s").ffill()


def xgboost(seed=0):
    return XGBClassifier(n_estimators=150, max_depth=4, learning_rate=0.08, random_state=seed)


def autoencoder_svm(curves, y, epochs=300):
    """Returns a function that predicts."""
    torch.manual_seed(0)
    x, encoders = torch.tensor(normalize(curves)), []
    for inputs, outputs in pairwise([400, 200, 100, 50, 10]):
        encoder = nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU())
        train(nn.Sequential(encoder, nn.Linear(outputs, inputs)), x, x, nn.MSELoss(), epochs)
        encoders.append(encoder.requires_grad_(False))
        x = encoder(x)
    svm = make_pipeline(StandardScaler(), SVC(C=10, gamma=0.1)).fit(x, y)
    return lambda curves: svm.predict(nn.Sequential(*encoders)(torch.tensor(normalize(curves))))
